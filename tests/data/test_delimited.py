import bz2
import csv
import gzip
import io
import lzma
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.data_jobs import samples_of
from support.keys import key

from paddle_lite._kernels.delimited import split
from paddle_lite.data.sources import open_source
from paddle_lite.data.text import lines as text_blocks
from paddle_lite.errors import ConfigError, DataError

SOURCE = 'CsvData(names=["y", "n", "s"])'
LAYERS = 'label_column("y"), numeric_columns("n"), key_columns("s")'
BODY = "1,2.5,a b\n0,,é\n1,-1,\n"
SAMPLES = [(1, [2.5], [key("s", "a b")]), (0, [0], [key("s", "é")]), (1, [-1], [key("s", "")])]
COMPRESSORS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


def rows_of(text, separator=",", quoting=True):
    cells, bounds, firsts, counts, lines, _, _ = split(text.encode(), separator.encode(), quoting, True)
    return [
        (line, None if count < 0 else [cells[a:b].decode() for a, b in bounds[first : first + count]])
        for first, count, line in zip(firsts, counts, lines, strict=True)
    ]


@given(st.lists(st.lists(st.text('a ,"\n\ré'), min_size=2, max_size=4)), st.sampled_from([csv.QUOTE_ALL, 0]))
def test_splits_what_the_csv_module_writes(rows, quoting):
    text = io.StringIO(newline="")
    csv.writer(text, quoting=quoting).writerows(rows)
    assert [row for _, row in rows_of(text.getvalue())] == rows


@given(st.text('a:," \n\r'), st.sampled_from([",", "::", ", ", " "]))
def test_without_quoting_it_splits_as_str_does(text, separator):
    expected = [(i, line.split(separator)) for i, line in enumerate(text.splitlines())]
    expected = [(i, row) for i, row in expected if len(row) > 1 or row[0].strip()]
    assert rows_of(text, separator, quoting=False) == expected


@given(st.lists(st.text('a," ', min_size=1).filter(str.strip)))
def test_a_line_with_wrong_quotes_spoils_no_other(lines):
    rows = rows_of("\n".join(lines))
    for line, row in rows:
        assert row is None or row == rows_of("\n".join(lines[line:]))[0][1]


@pytest.mark.parametrize("block_bytes", [3, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        BODY,
        BODY[:-1],
        "\ufeffy,n,s\n" + BODY,
        "\n Y , N , S \r\n" + BODY.replace("\n", "\r\n\r\n"),
        BODY.replace("\n", "\r"),
        "_1,_2,_3\n" + BODY,
        "click,n,s\n" + BODY,
        *(BODY.replace(",", separator) for separator in ("\t", ";", "|", "::", ", ", " , ")),
        BODY.replace("\n", ",\n"),
        '"y","n","s"\n"1", "2.5" ,"a b"\n"0","","é"\n1,-1,""',
        "Clicks of May\ny,n,s\n" + BODY,
        "Clicks, May,\n,,\ny,n,s\n" + BODY + ",,\n , ,\n",
        "sep=;\ny;n;s\n" + BODY.replace(",", ";"),
        BODY.replace(",", ";").replace(".", ","),
        BODY.replace(",", "\t").replace(".", ","),
        BODY.replace("é", "e\u0301").replace(" ", "\u00a0"),
        'extra,s,y,n\n"two\n""lines""",a b,1,2.5\n,é,0,NA\n,?,1,-1\n',
    ],
)
def test_files_as_people_save_them(write, open_table, monkeypatch, text, block_bytes):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", block_bytes)
    assert samples_of(open_table(SOURCE, LAYERS, write(text))) == SAMPLES


def test_quoted_lines_across_blocks_keep_their_numbers(write, open_table, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 7)
    text = "x,x\nx,x,x\n" + '1,2,"a\r\n""b"""\n' * 100
    source = 'CsvData(names=["y", "n", "s"], skip_rows=2)'
    assert samples_of(open_table(source, LAYERS, write(text))) == [(1, [2], [key("s", 'a\r\n"b"')])] * 100
    with pytest.raises(DataError, match="line 203, field 2"):
        samples_of(open_table(source, LAYERS, write(text + "1,x,a")))


@pytest.mark.parametrize("method", COMPRESSORS)
def test_compression(write, open_table, method):
    packed = COMPRESSORS[method](BODY.encode())
    assert samples_of(open_table(SOURCE, LAYERS, write(packed + packed))) == SAMPLES * 2
    with pytest.raises(DataError, match=f"the {method} data is (truncated|damaged)"):
        samples_of(open_table(SOURCE, LAYERS, write(packed[:-5])))


@pytest.mark.parametrize("method", ["zstd", "lz4"])
@pytest.mark.parametrize("length", [0, 1, 4, 70_000])
def test_skippable_frames_come_before_the_data(write, open_table, method, length):
    frame = b"\x5e\x2a\x4d\x18" + length.to_bytes(4, "little") + bytes(length)
    packed = 2 * frame + COMPRESSORS[method](BODY.encode())
    assert samples_of(open_table(SOURCE, LAYERS, write(packed))) == SAMPLES


def test_standard_input(write, declare, tmp_path):
    declare(SOURCE, LAYERS, "-")
    program = (
        "import sys; from support.data_jobs import *; from paddle_lite.config.load import load_config;"
        "job = load_config(sys.argv[1], {}, train_data=['-']).job;"
        "print(sorted(samples_of(open_source(job.train_data, job, training=True, seed=1))))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "model.py"],
        input=COMPRESSORS["zstd"](BODY.encode()),
        cwd=Path(__file__).parents[1],
        timeout=60,
    )
    assert output.decode().strip() == str([(y, [float(n)], s) for y, (n,), s in sorted(SAMPLES)])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1,2", ": expected 3 fields, got 2: '1,2'"),
        (b"1,2,a,b", ": expected 3 fields, got 4"),
        (b"1,2x,a", ", field 2: column 'n': '2x' is not a finite number"),
        (
            b'1,"2,5",a',
            ", field 2: column 'n': '2,5' is not a finite number; write numbers with a decimal point",
        ),
        (b",2,a", ", field 1: column 'y': the label is missing"),
        (b"2,2,a", ", field 1: column 'y': label '2' is unknown"),
        (b"1,2,caf\xe9", ", field 3: b'caf\\xe9' is not UTF-8"),
        (b'1,2,"a" b', ": the quotes in '1,2,\"a\" b' do not pair up; set quoting=False"),
        (b'1,2,"a', ": the quotes in"),
    ],
)
def test_a_bad_line_is_named_or_skipped_and_counted(write, open_table, caplog, line, message):
    path = write(BODY.encode() + (line + b"\n" + BODY.encode()) * 2)
    with pytest.raises(DataError, match=re.escape(f"{path}, line 4{message}")):
        samples_of(open_table(SOURCE, LAYERS, path))
    with pytest.raises(DataError, match=r"line 8.* skip_bad_lines=1$"):
        samples_of(open_table(SOURCE.replace("]", "], skip_bad_lines=1"), LAYERS, path))
    assert samples_of(open_table(SOURCE.replace("]", "], skip_bad_lines=2"), LAYERS, path)) == SAMPLES * 3
    assert "skipped 2 bad line(s)" in caplog.text


@pytest.mark.parametrize(
    ("source", "content", "message"),
    [
        ("CsvData()", BODY, "no column 'y' among '1', '2.5', 'a b'. If there is no header"),
        ("CsvData()", "y,num,s\n" + BODY, "no column 'n'"),
        ("CsvData()", "y,n,s,s\n1,2,3,4\n", "2 columns named 's'"),
        (SOURCE, "n,click,s\n2,1,a\n2,0,a\n", "'n' would be read as 'y'"),
        (
            SOURCE,
            "Clicks of May\n" + BODY,
            "line 1: expected 3 fields, got 1: 'Clicks of May'. If this line is a title",
        ),
        (SOURCE, "Clicks of May,,\n" + BODY, "line 1, field 1: column 'y': label 'Clicks of May' is unknown"),
        (SOURCE, "1,2\n0,1\n", "2 field(s) separated by ',', but the config names 3"),
        (SOURCE, BODY.encode("utf-16"), "save it again as UTF-8"),
        (SOURCE, b"PK\x03\x04", "zip archive"),
        (SOURCE.replace("])", "], quoting=False)"), '"1","2","a"\n' * 2, "has every value in quotes"),
        (SOURCE, "y,n,s\n", "data is empty"),
        (SOURCE, "\n\n", "data is empty"),
        (SOURCE, "1,2," + "a" * (17 << 20), "line 1: the line is longer than the limit of 16 MiB"),
        (SOURCE, BODY * 50 + '1,2,"' + "a,b,c\n" * (3 << 20), "line 151: the quotes"),
    ],
    ids=range(14),
)
def test_a_file_that_does_not_fit_is_explained(write, open_table, source, content, message):
    with pytest.raises(DataError, match=re.escape(message)):
        samples_of(open_table(source, LAYERS, write(content)))


def numbers_in(open_table, path, source=SOURCE):
    return [number for _, (number,), _ in samples_of(open_table(source, LAYERS, path))]


@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
def test_a_decimal_comma_may_first_show_late(write, open_table, monkeypatch, block_bytes):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", block_bytes)
    path = write("1;7;a,1.5\n" * 9000 + '0;-0,25;b\n0;"1,125";b\n1;,5e1;c\n')
    assert numbers_in(open_table, path) == [7] * 9000 + [-0.25, 1.125, 5]


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        (["1,250", "3,500"], "line 1, field 2: .*'1,250' is not a finite number.* decimal=','"),
        (["2,5", "1.250"], "line 2: '1.250' has a point, but this file's decimal mark is a comma"),
        (["2,5", "1.250,5"], "line 2: '1.250,5' has a point"),
        (["1.250", "2,5"], "line 2, field 2: .*'2,5' is not a finite number"),
    ],
)
def test_a_mark_that_may_separate_thousands_is_refused(write, open_table, numbers, message):
    with pytest.raises(DataError, match=message):
        numbers_in(open_table, write("".join(f"1;{number};a\n" for number in numbers)))


def test_the_config_can_name_the_decimal_mark(write, open_table):
    source = SOURCE.replace("])", '], decimal=",")')
    assert numbers_in(open_table, write("1;1,250;a\n"), source) == [1.25]
    assert numbers_in(open_table, write('1,"1,250",a\n'), source) == [1.25]


@pytest.mark.parametrize("between", [0, 1, 500])
def test_stray_quotes_do_not_swallow_rows(write, open_table, between):
    path = write(BODY + '1,2,"Weird Al\n' + "0,3,b\n" * between + '1,4,Vinyl 12"\n' + BODY)
    with pytest.raises(DataError, match=f"line 4: a quote opens here and closes on line {5 + between}"):
        numbers_in(open_table, path)
    assert len(numbers_in(open_table, path, SOURCE.replace("])", "], quoting=False)"))) == 8 + between


def test_a_quoted_text_may_have_commas_on_each_line(write, open_table):
    text = "Dear all\nyes, it is good, I think\nso, well, thanks"
    assert samples_of(open_table(SOURCE, LAYERS, write(f'1,2,"{text}"\n'))) == [(1, [2], [key("s", text)])]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_file_that_is_rewritten_while_it_is_read_stops_the_pass(write, open_table, monkeypatch, compress):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 4096)
    path = write(compress("".join(f"1,{i},{hash((i, 1))}\n" for i in range(50_000)).encode()))
    batches = open_table(SOURCE, LAYERS, path).batches(0)
    next(batches)
    write(compress(BODY.encode()))
    with pytest.raises(DataError, match="changed while it was being read"):
        list(batches)


def test_a_header_is_searched_once_for_all_columns(write, open_table, monkeypatch):
    count, calls, normalize = 3000, [], unicodedata.normalize
    path = write(",".join(names(count)).upper() + "\n" + ",".join(map(str, range(1, count + 1))))
    reader = open_table("CsvData()", f"numeric_columns({names(count)[::-1]})", path)
    monkeypatch.setattr(unicodedata, "normalize", lambda *args: calls.append(0) or normalize(*args))
    assert samples_of(reader) == [(list(range(count, 0, -1)),)]
    assert count < len(calls) < 10 * count


def names(count):
    return [f"c{i}" for i in range(count)]


CRITEO = f"CsvData(names={names(40)})"
ADULT = f"CsvData(names={names(15)})"
SMS = r'CsvData(names=["y", "c"], quoting=False)'


@pytest.mark.parametrize(
    ("name", "source", "label", "column", "separator", "place", "skipped", "positive"),
    [
        ("criteo/head-10k.tsv.gz", CRITEO, "c0", "c39", "\t", 39, 0, 2182),
        ("criteo/sample-b-5k.csv.gz", CRITEO, "c0", "c39", ",", 39, 1, 1271),
        ("avazu/head-10k.csv.gz", "CsvData()", "click", "id", ",", 0, 1, 1706),
        ("adult/adult.data.gz", ADULT, "c14", "c3", ",", 3, 0, 7841),
        ("adult/adult.test.gz", ADULT.replace("])", "], skip_rows=1)"), "c14", "c3", ",", 3, 1, 3846),
        ("sms-spam/SMSSpamCollection.gz", SMS, "y", "c", "\t", 1, 0, 747),
    ],
)
def test_real_files(
    shared_data, open_table, name, source, label, column, separator, place, skipped, positive
):
    path, layers = shared_data / name, f'label_column("{label}"), key_columns("{column}")'
    classes = ["<=50K", ">50K"] if "test" in name else open_table(source, layers, path, training=True).classes
    samples = samples_of(open_table(source, layers, path, classes=classes))
    lines = gzip.decompress(path.read_bytes()).decode().strip("\n").split("\n")[skipped:]
    assert [keys for _, keys in samples] == [
        [key(column, x.split(separator)[place].strip(" \r"))] for x in lines
    ]
    assert sum(y for y, _ in samples) == positive


def test_real_ratings_sentences_and_libffm(shared_data, open_table):
    source = 'CsvData(names=["user", "movie", "rating", "time"])'
    path = shared_data / "movietweetings/ratings.dat.gz"
    samples = samples_of(open_table(source, 'label_column("rating", 0), key_columns("movie")', path))
    assert (len(samples), len({movie for _, (movie,) in samples})) == (100_000, 10_506)
    assert sum(rating for (rating,), _ in samples) / 100_000 == pytest.approx(7.32, abs=0.005)

    source, path = 'CsvData(names=["movie", "title", "genres"])', shared_data / "movietweetings/movies.dat.gz"
    samples = samples_of(open_table(source, 'key_columns(multi_valued("genres"))', path))
    assert (len(samples), samples.count(([],))) == (10_506, 66)

    for labels in ('"name"', {"*.pos*": 1, "*.neg*": 0}):
        source, paths = f'CsvData(names="t", file_labels={labels})', shared_data / "sentence-polarity/rt*"
        reader = open_table(source, 'label_column("y"), key_columns(ngrams("t"))', paths, training=True)
        assert Counter(y for y, _ in samples_of(reader)) == {0: 5331, 1: 5331}

    layers = 'data_layer("features", keyed=True), data_layer("label", 2)'
    samples = samples_of(open_table("LibffmData()", layers, shared_data / "formats/criteo-small.libffm.gz"))
    assert (len(samples), sum(y for _, y in samples)) == (200, 48)


def test_a_separator_from_a_checkpoint_cannot_be_a_line_end(write, declare):
    job = declare(SOURCE, LAYERS, write(BODY))
    job.train_data.options["separator"] = "\n"
    with pytest.raises(ConfigError, match="cannot be a separator"):
        open_source(job.train_data, job, training=True, seed=1)
