import json
import math
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import compute, parquet
from support.data_jobs import samples_of, slot_samples
from support.keys import cross, key
from xxhash import xxh64_intdigest

from paddle_lite._kernels.columns import Cells, Recipe, join_cells, key_of
from paddle_lite.data.labels import find_classes
from paddle_lite.data.sources import open_for_checking, open_for_scoring, open_for_tables
from paddle_lite.data.tabular import arrow_text as arrow_tables
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job.columns import Feature
from paddle_lite.job.json import job_from_json, job_to_json


def scored(reader, rows):
    return [
        sample
        for each in rows
        for sample in zip(
            *(slot_samples(each.batch.slots[n], t) for n, t in reader.slots.items()), strict=True
        )
    ]


@given(st.integers(0, 200).flatmap(lambda n: st.binary(min_size=n, max_size=n)), st.integers(0, 2**64 - 1))
def test_the_hash_is_xxh64(text, seed):
    assert key_of(text, seed) == xxh64_intdigest(text, seed)


@given(st.lists(st.text("a0.7- \t?", max_size=11), min_size=2, max_size=100))
def test_a_column_of_short_values_has_the_keys_of_each_alone(values):
    text, bounds = join_cells(values)
    cells = Cells(text, bounds, np.arange(len(values)), ["?"])
    plain = ["" if (each := value.strip(" \t")) == "?" else each for value in values]
    expected = [key("a", re.sub(r"^(-?\d+)\.0+$", r"\1", each)) for each in plain]
    assert cells.keys(Recipe([(Feature("categorical", "a"), 0)]))[0].tolist() == expected


def test_each_kind_of_feature(write, open_table):
    path = write("a,n,tags,text\nx,3,Crime| Drama||,It's  Fine é!\n?,,,\n")
    features = (
        '"a", bucketed("n"), multi_valued("tags"), crossed("a", bucketed("n", [1, 3, 5])), ngrams("text", 2)'
    )
    words = ["it", "'", "it '", "s", "' s", "fine", "s fine", "é", "fine é", "!", "é !"]
    first = [key("a", "x"), key("n", 4), key("tags", "Crime"), key("tags", "Drama")]
    first += [cross(key("a", "x"), key("n", 2)), *(key("text", word) for word in words)]
    second = [key("a", ""), key("n", ""), cross(key("a", ""), key("n", ""))]
    assert samples_of(open_table("CsvData()", f"key_columns([{features}])", path)) == [(first,), (second,)]


def test_character_ngrams(write, open_table):
    path = write("text\nCats é!\na\n")
    reader = open_table("CsvData()", 'key_columns(char_ngrams("text", 3, 4))', path)
    runs = [["<ca", "cat", "<cat", "ats", "cats", "ts>", "ats>", "<é>", "<!>"], ["<a>"]]
    seed = xxh64_intdigest(b"text") + 1
    expected = [np.array([xxh64_intdigest(x.encode(), seed) for x in row], np.uint64) for row in runs]
    assert samples_of(reader) == [(row.view(np.int64).tolist(),) for row in expected]


@given(st.lists(st.text("aé字 .", max_size=12), min_size=1, max_size=4), st.integers(1, 8), st.integers(0, 7))
def test_character_ngrams_have_room(words, shortest, more):
    longest = min(shortest + more, 8)
    text, bounds = join_cells(words)
    recipe = Recipe([(Feature("char_ngrams", "text", shortest=shortest, longest=longest), 0)])
    _, offsets = Cells(text, bounds, np.arange(len(words)), []).keys(recipe)
    lengths = [[len(word) + 2 for word in re.findall(r"\w+|\.", row)] for row in words]
    counts = [
        sum(max(n + 1 - size, 0) for n in row for size in range(shortest, longest + 1)) for row in lengths
    ]
    assert np.diff(offsets).tolist() == counts


def test_a_column_as_a_sequence(write, open_table):
    reader = open_table(
        "CsvData()", 'sequence_column("h", longest=2, space="s")', write("h,x\na|b|c,1\n,1\nd,1\n")
    )
    steps = [[[key("s", x)] for x in row] for row in ("bc", "", "d")]
    assert samples_of(reader) == [(row,) for row in steps]


def test_features_hash_into_the_space_that_they_name(write, open_table):
    path = write("a,n,tags,text\nx,3,x|y,X\n")
    features = (
        'categorical("a", space="s"), bucketed("n", [1], space="s"), multi_valued("tags", space="s"), '
        'ngrams("text", space="s"), crossed(categorical("a", space="s"), "n")'
    )
    keys = [*(key("s", value) for value in "x1xyx"), cross(key("s", "x"), key("n", 3))]
    assert samples_of(open_table("CsvData()", f"key_columns([{features}])", path)) == [(keys,)]


def test_long_ngrams_and_combining(write, open_table):
    words = [f"w{i}" for i in range(20)]
    path = write(" ".join(words) + "\na\n")
    layers = 'key_columns(ngrams("t", 8), combine="sqrt"), key_columns(ngrams("t"), combine="mean", name="m")'
    (long, mean), (short, _) = samples_of(open_table('CsvData(names="t")', layers, path))
    runs = [" ".join(words[end - n : end]) for end in range(1, 21) for n in range(1, min(end, 8) + 1)]
    assert long == [(key("t", run), pytest.approx(len(runs) ** -0.5)) for run in runs]
    assert [weight for _, weight in mean] == pytest.approx([0.05] * 20)
    assert short == [(key("t", "a"), 1)]


@pytest.mark.parametrize("words", [[","] * 300, ["x" * size for size in range(1, 70)]])
def test_ngrams_of_every_length_and_of_the_most_words(write, open_table, words):
    path = write((" " if words[0] == "x" else "").join(words) + "\n")
    source = 'CsvData(names="t", separator="\\t")'
    ((found,),) = samples_of(open_table(source, 'key_columns(ngrams("t", 2))', path))
    runs = [words[end - n : end] for end in range(1, len(words) + 1) for n in (1, 2) if n <= end]
    assert found == [key("t", " ".join(run)) for run in runs]


def test_buckets_and_numbers(write, open_table):
    texts = [*map(str, range(-5, 2100)), "007", "1.0", "-0.1", "1e3", "+3", "4095", "3e38", str(2**64 + 1)]
    path = write("\n".join(["n", *texts]))
    layers = 'key_columns(bucketed("n", per_doubling=3)), numeric_columns("n", log=True)'
    for text, (keys, (log,)) in zip(texts, samples_of(open_table("CsvData()", layers, path)), strict=True):
        x = float(text)
        assert keys == [key("n", int(math.copysign(3 * math.log2(1 + abs(x)), x)))], text
        assert log == pytest.approx(math.copysign(math.log1p(abs(x)), x), rel=1e-6)


def test_weights_groups_and_missing_values(write, open_table):
    path = write("y,w,g,n\n0.5,2,NA,-\n-3,,u,7\n")
    layers = 'label_column("y", 0), weight_column("w"), group_column("g"), numeric_columns("n", fill=9)'
    assert samples_of(open_table('CsvData(missing="-")', layers, path)) == [
        ([0.5], [2], [key("g", "NA")], [9]),
        ([-3], [1], [key("g", "u")], [7]),
    ]
    for row, message in [(",1,u,1", "1: column 'y': the label is missing"), ("1,-1,u,1", "2: .* is below 0")]:
        with pytest.raises(DataError, match=f"line 2, field {message}"):
            samples_of(open_table("CsvData()", layers, write(f"y,w,g,n\n{row}\n")))


@pytest.mark.parametrize(
    ("labels", "declared", "classes", "ids"),
    [
        ("1 0 1.0", 2, None, [1, 0, 1]),
        ("-1 +1", 2, None, [0, 1]),
        ("True false", 2, None, [1, 0]),
        ("10 9 2", 3, [2, 9, 10], [2, 1, 0]),
        ("spam ham Spam. HAM", 2, ["HAM", "Spam."], [1, 0, 1, 0]),
        ("1.10 007 1.1", 3, ["1.1", "1.10", "007"], [1, 2, 0]),
        ("1.0 1 +1", 3, ["+1", "1", "1.0"], [2, 1, 0]),
        ("1.0 1 +1 2 3", 3, [1, 2, 3], [0, 0, 0, 1, 2]),
        ("9007199254740993 9007199254740992", 2, ["9007199254740992", "9007199254740993"], [1, 0]),
        ("a A b", 3, ["A", "a", "b"], [1, 0, 2]),
        ("no Yes", ["yes", "no"], ["yes", "no"], [1, 0]),
    ],
)
def test_class_labels(write, open_table, labels, declared, classes, ids):
    path, layers = write("\n".join(["y", *labels.split()])), f'label_column("y", {declared})'
    assert open_table("CsvData()", layers, path, training=True).classes == classes
    assert [y for (y,) in samples_of(open_table("CsvData()", layers, path, classes=classes))] == ids


@pytest.mark.parametrize(
    ("known", "found", "classes"),
    [
        ([1.0, 2.0], ["1.0", "03"], ["1", "2", "03"]),
        ([1.1, 2.0], ["1.1", "1.10"], ["1.1", "2", "1.10"]),
        (["a", "b"], ["A.", "c"], ["a", "b", "c"]),
    ],
)
def test_new_labels_follow_the_known_ones(known, found, classes):
    assert find_classes(found, 3, "the data", known) == classes


def test_a_spelling_that_fits_two_classes_is_unknown(write, open_table):
    with pytest.raises(DataError, match=r"label '1\.100' is unknown"):
        samples_of(open_table("CsvData()", 'label_column("y")', write("y\n1.100\n"), classes=["1.1", "1.10"]))


def test_a_file_name_that_is_not_text_is_no_label(write, open_table):
    paths = write("a\n", "caf\udce9"), write("b\n", "tea")
    with pytest.raises(DataError, match="must be plain UTF-8"):
        open_table(
            'CsvData(names="t", file_labels="name")',
            'label_column("y"), key_columns("t")',
            *paths,
            training=True,
        )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("good\u00a0film\u2009so\u3000far\u200bOK", "good film so far ok"),
        ("ÉTÉ E\u0301te\u0301 Straße ΟΔΟΣ ＦＩＮＥ ﬁn", "été été strasse οδοσ fine fin"),
        ("it’s «bon»—5€…", "it ’ s « bon » — 5 € . . ."),
        ("电影iPhone很好，すごいカメラ", "电 影 iphone 很 好 , す ご い カ メ ラ"),
        ("ดีมาก 좋은 영화 हिन्दी", "ด ี ม า ก 좋은 영화 हिन्दी"),
        ("co\u00adop👍👍 ❤\ufe0f", "coop 👍 👍 ❤"),
    ],
)
def test_words_follow_unicode(write, open_table, text, words):
    layers = 'key_columns(ngrams("t")), key_columns("t", name="whole")'
    samples = samples_of(open_table('CsvData(names="t")', layers, write(f"A b\n{text}\n好\n")))
    assert [keys for keys, _ in samples] == [
        [key("t", x) for x in row.split()] for row in ("a b", words, "好")
    ]
    assert samples[0][1] == [key("t", "A b")]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (pa.array([1e10, 0.5]).dictionary_encode(), ["10000000000", "0.5"]),
        (compute.run_end_encode([1e10, 1e10]), ["10000000000"] * 2),
        (pa.array([Decimal(0), Decimal("1.5"), Decimal(100)], pa.decimal128(38, 18)), ["0", "1.5", "100"]),
        (pa.array([0, 1500], pa.timestamp("ms")), ["1970-01-01 00:00:00", "1970-01-01 00:00:01.5"]),
        (pa.array([10**10], pa.timestamp("ns", "UTC")), ["1970-01-01 00:00:10Z"]),
        ([2**64 - 1, -5, 2**70, None], [str(2**64 - 1), "-5", str(2**70), ""]),
        ([7, "guest", 8.0, math.nan], ["7", "guest", "8", ""]),
        (np.array([2**63, 1], object), [str(2**63), "1"]),
    ],
    ids=range(8),
)
def test_equal_values_have_one_key_in_any_container(declare, values, texts):
    reader = open_for_tables(declare("CsvData()", 'key_columns("x")', "unread"))
    assert scored(reader, reader.rows_of_table({"x": values})) == [([key("x", text)],) for text in texts]


def test_labels_that_do_not_fit(write, open_table):
    with pytest.raises(DataError, match=r"3 different labels \('a', 'b', 'c'\)"):
        open_table("CsvData()", 'label_column("y")', write("y\na\nb\nc\n"), training=True)
    with pytest.raises(DataError, match="line 4, field 1: column 'y': label 'x' is unknown"):
        samples_of(open_table("CsvData()", 'label_column("y")', write("y\n0\n1\nx\n"), training=True))
    with pytest.raises(DataError, match="gets 0 labels from file_labels"):
        open_table('CsvData(file_labels={"*.pos": 1})', 'label_column("y")', write("a"), training=True)


LAYERS = """label_column("y"), numeric_columns(["f", "i"]), key_columns(
            ["big", "i", "whole", "s", "d", bucketed("f"), multi_valued("l"), multi_valued("k", ";")])"""
CSV = "y,f,i,big,whole,s,d,l,k\n1,0.1,-7,18446744073709551615,12345678901234,é,u,a|b,1;2\n0,,,,,,,,\n"
TABLE = pa.table(
    {
        "Y": [True, False],
        "f": pa.array([0.1, None], pa.float32()),
        "i": pa.array([-7, None], pa.int8()),
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "whole": [12345678901234.0, math.nan],
        "s": [" é", None],
        "d": pa.array(["u", None]).dictionary_encode(),
        "l": [["a", None, "b"], None],
        "k": [[1, 2], []],
        "unread": [{"a": 1}, None],
    }
)


def test_csv_parquet_and_arrow_give_the_same_samples(write, tmp_path, open_table, declare, monkeypatch):
    monkeypatch.setattr(arrow_tables, "_BLOCK_ROWS", 3)
    monkeypatch.setattr(arrow_tables, "_BLOCK_BYTES", 100)
    expected = samples_of(open_table("CsvData()", LAYERS, write(CSV))) * 5
    assert expected[0][2][:3] == [key("big", 2**64 - 1), key("i", -7), key("whole", 12345678901234)]
    table, path = pa.concat_tables([TABLE] * 5).combine_chunks(), tmp_path / "table"
    parquet.write_table(table, path, row_group_size=4)
    assert samples_of(open_table("ParquetData()", LAYERS, path)) == expected
    job = job_from_json(json.loads(json.dumps(job_to_json(declare("ParquetData()", LAYERS, path)))))
    reader = open_for_tables(job)
    assert scored(reader, reader.rows_of_table(table.drop_columns("Y"))) == [each[1:] for each in expected]
    assert scored(reader, reader.rows_of_table(table[3:])) == [each[1:] for each in expected[3:]]
    assert scored(reader, reader.rows_of_table(table[:0])) == []


def test_faults_in_parquet(write, tmp_path, open_table):
    path = tmp_path / "table"
    parquet.write_table(pa.table({"price": [1, math.inf], "s": [{"a": 1}] * 2}), path)
    for layers, message in [
        ('numeric_columns("price")', "row 2: column 'price': 'inf' is not a finite number"),
        ('numeric_columns("prize")', "there is no column 'prize' among 'price', 's'; did you mean 'price'"),
        ('key_columns("s")', "cannot read column 's', of type struct"),
    ]:
        with pytest.raises(DataError, match=re.escape(message)):
            samples_of(open_table("ParquetData()", layers, path))
    with pytest.raises(DataError, match="cannot read the Parquet file"):
        samples_of(open_table("ParquetData()", 'key_columns("s")', write(path.read_bytes()[:-9])))


@pytest.mark.parametrize(
    "text",
    ["007,1,2,a\n8,0,1,\n", "007,,,a\n8,,,\n", "007,2,a\n8,1,\n", "007,a\n8,\n", "S;ID\na;007\n;8\n"],
    ids=["whole", "empty", "no-label", "no-weight", "header"],
)
def test_scoring_needs_no_label(write, declare, text):
    layers = 'label_column("y"), weight_column("w"), key_columns("s")'
    job = declare('CsvData(names=["id", "y", "w", "s"], ids="id")', layers, "unread")
    reader = open_for_scoring(job, [str(write(text))])
    (rows,) = reader.rows()
    assert scored(reader, [rows]) == [([key("s", "a")],), ([key("s", "")],)]
    assert rows.ids() == {"id": ["007", "8"]}


def test_scoring_takes_bare_text_and_skips_nothing(write, declare):
    layers = 'label_column("y"), key_columns("t")'
    job = declare('CsvData(names=["y", "t"], skip_bad_lines=5)', layers, "unread")
    for text in ("a, b\nc, d\n", "ham\ta, b\nspam\tc, d\n"):
        reader = open_for_scoring(job, [str(write(text))], ["ham", "spam"])
        assert scored(reader, reader.rows()) == [([key("t", "a, b")],), ([key("t", "c, d")],)]
    with pytest.raises(DataError, match="line 3: expected 2 fields, got 3"):
        list(open_for_scoring(job, [str(write("0\ta\n1\tb\n1\tb\tc\n"))]).rows())


def test_checking_collects_bad_lines_and_keys(write, declare):
    path = write("y,a,n\n1,p,1\n0,q,x\n1,r\n0,s,3\n")
    job = declare("CsvData()", 'label_column("y"), key_columns(["a", bucketed("n")])', path)
    bad = []
    (rows,) = open_for_checking(job.train_data, job, bad.append, training=True).rows()
    assert [(each.line, each.field) for each in bad] == [(3, 3), (4, None)]
    assert {name: keys.tolist() for name, keys in rows.keys().items()} == {
        ("keys", "a"): [key("a", "p"), key("a", "s")],
        ("keys", "n"): [key("n", 2), key("n", 4)],
    }


def test_libsvm_groups_keys_and_absent_labels(write, declare, open_table):
    layers = 'data_layer("features", keyed=True), data_layer("label", 2), group_column("qid")'
    source = 'LibsvmData(group="group")'
    path = write(f"1 qid:7 {2**64 - 1}:2\n0 qid:x 5:1\n")
    expected = [([(-1, 2)], 1, [key("qid", 7)]), ([(5, 1)], 0, [key("qid", "x")])]
    assert samples_of(open_table(source, layers, path)) == expected
    for line, message in [("1 5:1", "no qid: follows"), (f"1 qid:1 {2**64}:1", "beyond 64 bits")]:
        with pytest.raises(DataError, match=message):
            samples_of(open_table(source, layers, write(line)))
    reader = open_for_scoring(declare(source, layers, path), [str(write("3:1\n9 4:1\nqid:1 5:1\n0\n"))])
    assert scored(reader, reader.rows()) == [([(3, 1)],), ([(4, 1)],), ([(5, 1)],), ([],)]


def test_libffm(write, open_table):
    layers = 'data_layer("features", 10), data_layer("label", 2)'
    assert samples_of(open_table("LibffmData()", layers, write("1 0:3:0.5 12:9:1\n"))) == [
        ([(3, 0.5), (9, 1)], 1)
    ]
    for source, line, message in [
        ("LibffmData()", "1 0:3:1 4:1", "field 3: expected field:index:value"),
        ("LibffmData()", "1 0:30:1", "needs features=30$"),
        ("LibsvmData()", "1 0:3:1", "is this a libffm file"),
    ]:
        with pytest.raises(DataError, match=message):
            samples_of(open_table(source, layers, write(line)))


def test_libffm_fields_share_no_index_unless_told_to(write, open_table):
    path, shared = write("1 0:3:1\n0 0:4:1 1:3:1\n"), "LibffmData(shared_indices=True)"
    keyed, fixed = (f'data_layer("features", {x}), data_layer("label", 2)' for x in ("keyed=True", 10))

    def ids(source, layers):
        samples = sorted(samples_of(open_table(source, layers, path, training=True)), key=lambda x: -x[1])
        return [index for pairs, _ in samples for index, _ in pairs]

    assert ids("LibffmData()", keyed) == [cross(0, 3), cross(0, 4), cross(1, 3)]
    assert ids(shared, keyed) == ids(shared, fixed) == [3, 4, 3]
    with pytest.raises(DataError, match="line 2: fields 0 and 1 both use index 3"):
        ids("LibffmData()", fixed)


@pytest.mark.parametrize(
    ("source", "layers", "message"),
    [
        ('CsvData(names=["site"])', 'key_columns("sight")', "unknown column 'sight'"),
        ("CsvData()", 'key_columns(crossed("a", multi_valued("t")))', "cannot be part of a cross"),
        ("CsvData()", 'key_columns(bucketed("a", [2, 1]))', "ascending"),
        ("CsvData()", 'data_layer("x", 3)', "declares no columns"),
        ("CsvData(skip_bad_lines=True)", 'key_columns("a")', "the most lines"),
        ('CsvData(file_labels="name")', 'key_columns("a")', "needs exactly one label_column"),
    ],
)
def test_wrong_declarations_are_refused(declare, source, layers, message):
    with pytest.raises(ConfigError, match=message):
        declare(source, layers, "unread")


def test_a_boundary_begins_a_bucket(write, open_table):
    layers = 'key_columns(bucketed("n", range(3)))'
    samples = samples_of(open_table("CsvData()", layers, write("n\n-1\n0\n2.5\n")))
    assert samples == [([key("n", bucket)],) for bucket in (0, 1, 3)]


@pytest.mark.parametrize("feature", ['"c"', 'multi_valued("c")'])
def test_a_whole_number_has_one_key_with_or_without_zero_decimals(write, open_table, feature):
    whole = {"7.0": "7", "-7.00": "-7", "007.0": "007", "100.0": "100"}
    hashed = whole | {text: text for text in ("100", "1.10", "1.500", "v7.0", "1.0.0", "-.0", ".00", "7.")}
    reader = open_table("CsvData()", f"key_columns({feature})", write("\n".join(["c", *hashed])))
    assert samples_of(reader) == [([key("c", text)],) for text in hashed.values()]
