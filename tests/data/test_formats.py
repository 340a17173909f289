"""JSON Lines, fastText's lines and Parquet folders give the samples of the equal CSV file."""

import csv
import gzip
import io
import json
import os
import pickle
import threading

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import dataset, feather, orc, parquet

from paddle_lite.data.batch_digest import digest
from paddle_lite.data.sources import open_for_scoring
from paddle_lite.data.tabular import fasttext
from paddle_lite.data.tabular.arrow_text import ArrowColumns
from paddle_lite.data.tabular.json_lines import _JsonFile
from paddle_lite.data.tabular.survey import header_of
from paddle_lite.data.text import lines
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource

LAYERS = 'label_column("y"), numeric_columns("x"), key_columns(["id", "day", multi_valued("tags")])'
TEXT = (
    'CsvData(names=["kind", "body"], separator="\\t")',
    'label_column("kind"), key_columns(ngrams("body", 2))',
)


def digests(reader):
    return [digest(batch) for batch in reader.batches(0)]


def as_csv(records):
    writer = csv.DictWriter(text := io.StringIO(), ["y", "x", "id", "day", "tags"], extrasaction="ignore")
    writer.writeheader()
    writer.writerows(each | {"tags": "|".join(each.get("tags") or ())} for each in records)
    return text.getvalue()


@pytest.fixture
def records():
    """Later rows bring a new key, fractions among whole numbers, ids beyond 64 bits, and text among ids."""
    rows = [
        {"y": i % 2, "x": i, "id": i % 50, "day": f"2024-05-0{1 + i % 3}", "z": {"a": i}} for i in range(3000)
    ]
    for i in range(500, 3000, 7):
        rows[i] |= {"tags": ["é", f"t{i % 4}"][: i % 3], "x": i / 8 if i > 900 else None}
    rows[1500]["id"], rows[2000]["id"], rows[2500]["id"] = 2**64 + 1, "guest", 0.5
    rows[2600]["id"] = 2**53 + 1
    return rows


@pytest.mark.parametrize(("ending", "pack"), [("\n", bytes), ("\r\n\r\n", gzip.compress)])
def test_json_lines(write, open_table, records, monkeypatch, ending, pack):
    expected = digests(open_table("CsvData()", LAYERS, write(as_csv(records))))
    monkeypatch.setattr(lines, "BLOCK_BYTES", 9000)
    path = write(pack(("\ufeff" + ending.join(map(json.dumps, records))).encode()))
    assert digests(open_table("CsvData()", LAYERS, path)) == expected
    assert header_of(DataSource("table", (str(path),)))[0][:5] == ["y", "x", "id", "day", "z"]


def test_json_lines_from_a_pipe(write, open_table, records, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["\n".join(map(json.dumps, records))], daemon=True).start()
    from_file = open_table("CsvData()", LAYERS, write(as_csv(records)))
    assert digests(open_table("CsvData()", LAYERS, pipe)) == digests(from_file)


VALUES = st.sampled_from([st.integers(), st.floats(), st.text(), st.booleans(), st.integers() | st.floats()])


@given(
    VALUES.flatmap(lambda kind: st.lists(st.none() | kind, min_size=1) | st.lists(st.lists(kind), min_size=1))
)
def test_arrow_and_python_read_json_alike(values):
    text = "".join(json.dumps({"a": each}) + "\n" for each in values).encode()
    either, python = (_JsonFile("f", ArrowColumns(["a"], {"a": "|"}, {}, True)) for _ in range(2))
    python._by_arrow = lambda text, count: None
    assert either.parse(text, 1, True).result[0].text == python.parse(text, 1, True).result[0].text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"y": 1, "x": "12x"}', "column 'x': '12x' is not a finite number"),
        (b'{"x": 1}', "column 'y': the label is missing"),
        (b'{"y": 1, "id": {"a": 1}}', "column 'id': {'a': 1} is not a number or text"),
        (b'{"y": 1, "id": "\\ud800"}', "column 'id': .* is not a number or text"),
        (b'{"y": 1, "id": "\xff"}', "the line is not UTF-8"),
        (b'{"y": 1, "x"', ".* is not JSON"),
        (b'{"y": 1} {"y": 0}', ".* is not JSON"),
        (b'{"y": 1} null', ".* is not JSON"),
        (b"null", "expected an object"),
        pytest.param(b'{"id":' + b"[" * 100_000, ".* is not JSON", id="deep"),
    ],
)
def test_a_bad_json_line_is_named_or_skipped(write, open_table, line, message):
    good = b"".join(b'{"y": %d, "x": 1, "id": "a", "day": 1, "tags": "a|b"}\n' % (i % 2) for i in range(200))
    path = write(good + line + b"\n" + good)
    with pytest.raises(DataError, match=f"data.txt, JSON line 201: {message}"):
        digests(open_table("CsvData()", LAYERS, path))
    skipping = digests(open_table("CsvData(skip_bad_lines=1)", LAYERS, path))
    assert skipping == digests(open_table("CsvData()", LAYERS, write(good * 2)))


def test_a_key_that_no_json_line_has_is_an_error(write, open_table):
    path = write("".join(f'{{"Y": {i}, "x": 1, "ids": 1, "day": 1, "tags": null}}\n' for i in (0, 1)))
    with pytest.raises(DataError, match=r"there is no column 'id' .* did you mean 'ids'"):
        digests(open_table("CsvData()", LAYERS, path))


def test_fasttext_lines(write, open_table):
    rows = [("spam", 'Win "big", now'), ("ham", "à ce soir"), ("ham", "")] * 50
    expected = open_table(
        *TEXT, write("".join(f"{kind}\t{body}\n" for kind, body in rows), "tsv"), training=True
    )
    reader = open_table(
        *TEXT, write("\r\n".join(f"__label__{kind} {body}".strip() for kind, body in rows)), training=True
    )
    assert reader.classes == ["ham", "spam"] and digests(reader) == digests(expected)


@given(st.lists(st.lists(st.sampled_from([" ", "\t", "a", "é", "__label__", "__label__b"])).map("".join)))
def test_fasttext_lines_split_as_python_splits_them(texts):
    block = fasttext.parse("f", {"y": 0, "x": 1}, False, "\n".join(texts).encode(), 1, True).result
    rows, bad = {}, []
    for number, words in enumerate(map(str.split, texts), 1):
        if any(word.startswith("__label__") for word in words[1:]):
            bad.append(number)
        elif words:
            rows[number] = (words[0][9:], words[1:]) if words[0].startswith("__label__") else ("", words)
    found = zip(block.values("y"), map(str.split, block.values("x")), strict=True)
    assert dict(zip(block.lines.tolist(), found, strict=True)) == rows
    assert [each.line for each in block.unsplit] == bad


def test_fasttext_lines_need_one_label_except_in_scoring(write, open_table, declare):
    path = write("__label__a x\n__label__b y\nz\n")
    with pytest.raises(DataError, match="line 3, field 1: column 'kind': the label is missing"):
        digests(open_table(*TEXT, path, training=True))
    assert sum(rows.batch.size for rows in open_for_scoring(declare(*TEXT, path), [str(path)]).rows()) == 3
    with pytest.raises(DataError, match="line 2: a line must have one __label__"):
        open_table(*TEXT, write("__label__a x\n__label__b __label__c y\n"), training=True)
    with pytest.raises(DataError, match="has fastText's label and text, but the model reads y, x, id"):
        digests(open_table("CsvData()", LAYERS, path))


@pytest.fixture
def folder(tmp_path):
    days = ["a/b c", "2024-05-01", None]
    rows = [{"y": i % 2, "x": i, "id": i // 20, "day": days[i // 20], "tags": ["t"]} for i in range(60)]
    options = {"format": "parquet", "partitioning": ["id", "day"], "partitioning_flavor": "hive"}
    dataset.write_dataset(pa.Table.from_pylist(rows), root := tmp_path / "run=1" / "logs", **options)
    (root / "_SUCCESS").touch()
    (root / "id=0" / ".part.crc").write_text("not data")
    return root, rows


@pytest.mark.parametrize("tail", ["", "/", "/id=*", "/**/*.parquet"])
def test_a_partitioned_folder(write, open_table, folder, tail):
    root, rows = folder
    expected = digests(open_table("CsvData()", LAYERS, write(as_csv(rows))))
    assert digests(open_table("ParquetData()", LAYERS, entry := f"{root}{tail}")) == expected
    assert header_of(DataSource("table", (entry,)))[0] == ["y", "x", "tags", "id", "day"]


def test_a_folder_that_keeps_past_versions_is_refused(open_table, folder):
    (log := folder[0] / "_delta_log").mkdir()
    (log / "0.json").touch()
    with pytest.raises(DataError, match="is a Delta Lake table"):
        open_table("ParquetData()", LAYERS, folder[0])


def written(save):
    save(pa.table({"y": [0, 1]}), file := io.BytesIO())
    return file.getvalue()


FOREIGN = [
    ("Vowpal Wabbit", "1 |user id=7 age:0.3 |ad id=9\n-1 |user id=8\n"),
    ("Vowpal Wabbit", "0 | price:.23 sqft:.25\n1 2 'second_house | price:.18\n"),
    ("Vowpal Wabbit", "1 0.5 'tag|f a b\n"),
    ("Vowpal Wabbit", "|f a b\n|f c\n"),
    ("JSON", json.dumps([{"y": 1}, {"y": 0}])),
    ("JSON", json.dumps({"y": [1, 0]}, indent=1)),
    ("ARFF", "% iris\n\n@RELATION iris\n"),
    ("Avro", b"Obj\x01\x04\x14avro.codec"),
    ("ORC", written(orc.write_table)),
    ("Feather", written(feather.write_feather)),
    ("Parquet", gzip.compress(written(parquet.write_table))),
    ("NumPy", written(lambda table, file: np.save(file, np.eye(2)))),
    ("pickle", pickle.dumps({"y": [1]})),
]


@pytest.mark.parametrize(("name", "content"), FOREIGN, ids=[name for name, _ in FOREIGN])
def test_a_format_that_is_not_read_is_named(write, open_table, name, content):
    libsvm = "LibsvmData()", 'data_layer("features", 9), data_layer("label", 2)'
    for model in (("CsvData()", LAYERS), TEXT, libsvm):
        with pytest.raises(DataError, match=f"data.txt is in the {name} .*format"):
            digests(open_table(*model, write(content)))


@pytest.mark.parametrize(
    ("separator", "row"),
    [(None, "{} | a b | c"), (None, "{}|a b|c"), ("|", "{} | a b|c"), (None, "{}\t|a b\tc")],
)
def test_a_table_with_bars_is_not_taken_for_vowpal_wabbit(write, open_table, separator, row):
    source = f'CsvData(names=["y", "a", "b"], separator={separator!r})'
    path = write("\n".join(map(row.format, (0, 1))))
    assert next(open_table(source, 'label_column("y"), key_columns(["a", "b"])', path).batches(0)).size == 2
