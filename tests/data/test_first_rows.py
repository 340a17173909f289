"""Headers are told from data, and class labels are found, without losing or inventing a row."""

import pytest
from support.data_jobs import samples_of
from support.keys import key

from paddle_lite.data.sources import open_for_scoring, open_for_tables
from paddle_lite.errors import DataError

RATINGS = (
    'CsvData(names=["user", "item", "rating", "time"])',
    'label_column("rating", 0), key_columns(["user", "item"])',
)
MESSAGES = r'CsvData(names=["y", "text"], separator="\t")', 'label_column("y"), key_columns("text")'


@pytest.fixture
def scored_keys(write, declare):
    def scored_keys(config, text, classes=None):
        path = write(text)
        reader = open_for_scoring(declare(*config, path), [str(path)], classes)
        return [each for rows in reader.rows() for each in rows.batch.slots["keys"].ids.tolist()]

    return scored_keys


@pytest.mark.parametrize(
    "text",
    [
        "userId,movieId,timestamp\n1,07,5\n2,8,5\n",
        "uid,mid\n1,07\n2,8\n",
        "0,1,2,3\n1,07,4,5\n2,8,4,5\n",
        "1::07\n2::8\n",
        "Ratings of May,,,\n,,,\n1,07,4,5\n2,8,4,5\n",
        "1,07,unrated,5\n2,8,4,5\n",
    ],
)
def test_each_rating_is_scored_once(scored_keys, text):
    expected = [key("user", "1"), key("item", "07"), key("user", "2"), key("item", "8")]
    assert scored_keys(RATINGS, text) == expected


@pytest.mark.parametrize(
    ("label", "text"), [("?", "prize"), ("-1", "prize"), ("ham", "text"), ("unsure", "win a free prize")]
)
def test_an_odd_first_message_is_scored(scored_keys, label, text):
    keys = scored_keys(MESSAGES, f"{label}\t{text}\nham\thi\n", ["ham", "spam"])
    assert keys == [key("text", text), key("text", "hi")]


def test_renamed_columns_in_another_order_are_refused(scored_keys):
    with pytest.raises(DataError, match="'movieId' would be read as 'user', not 'userId'"):
        scored_keys(RATINGS, "movieId,userId,rating,timestamp\n07,1,4,5\n")


def test_a_bad_first_line_is_not_a_header(write, open_table):
    with pytest.raises(DataError, match=r"line 1, field 3: .*'seven' is not a finite number.* header=True"):
        samples_of(open_table(*RATINGS, write("1,2,seven,3\n1,2,7,5\n")))


@pytest.mark.parametrize(
    ("text", "classes", "guessed"),
    [
        ("Category\tMessage\nspam\ta\nham\tb\n", ["ham", "spam"], True),
        ("2\ta\n1\tb\n", [1, 2], False),
        ("Yes\ta\nno\tb\n", ["no", "Yes"], False),
    ],
)
def test_the_classes_and_their_order(write, open_table, caplog, text, classes, guessed):
    reader = open_table(*MESSAGES, write(text), training=True)
    assert reader.classes == classes
    assert sorted(samples_of(reader)) == [(0, [key("text", "b")]), (1, [key("text", "a")])]
    assert ("for a header" in caplog.text) == guessed


def test_a_header_among_the_classes_is_pointed_out(write, open_table):
    path = write("Category\tMessage\n" + "ham\ta\n" * 20 + "spam\tb\n")
    with pytest.raises(DataError, match="if one is from a header, set header=True"):
        open_table(*MESSAGES, path, training=True)


def test_a_missing_word_is_not_a_class(write, open_table):
    reader = open_table(*MESSAGES, write("ham\ta\nNA\tb\nspam\tc\n"), training=True)
    assert reader.classes == ["ham", "spam"]
    with pytest.raises(
        DataError, match="line 2, field 1: column 'y': the label is missing; if 'NA' is a class"
    ):
        samples_of(reader)


def test_files_of_one_name_are_not_two_classes(write, open_table, tmp_path):
    for folder in ("pos", "neg"):
        (tmp_path / folder).mkdir()
    paths = write("good\n", "pos/a.txt"), write("bad\n", "neg/a.txt")
    with pytest.raises(DataError, match=r"only one label, 'a\.txt'"):
        open_table('CsvData(names="text", file_labels="name")', MESSAGES[1], *paths, training=True)


def test_a_file_one_column_short_is_not_misread(scored_keys):
    config = 'CsvData(names=["y", "site", "w"])', 'label_column("y"), weight_column("w"), key_columns("site")'
    assert scored_keys(config, "a,2\nb,3\n") == [key("site", "a"), key("site", "b")]
    with pytest.raises(DataError, match="cannot tell whether it lacks y or w; add a header"):
        scored_keys(config, "1,a\n0,b\n")


def test_one_text_is_not_a_row_for_each_character(declare):
    reader = open_for_tables(declare(*MESSAGES, "-"))
    with pytest.raises(DataError, match="column 'text' must be a list"):
        reader.rows_of_table({"text": "free prize"})


def test_a_row_of_separators_is_scored_and_pointed_out(scored_keys, caplog):
    keys = scored_keys(RATINGS, "1,2,3,4\n,,,4\n,,,\n,,,\n")
    assert keys == [key("user", "1"), key("item", "2"), *[key("user", ""), key("item", "")] * 3]
    assert caplog.text.count("nothing but separators") == caplog.text.count("line 3:") == 1


PAIRS = 'CsvData(names=["user", "item"])', 'key_columns(["user", "item"])'
CODES, PRICED = "u1,m7\nu2,m8\nu3,m9\n", "ann,hat,3.5\nbob,cap,2\neve,bag,8\n"


@pytest.mark.parametrize("header", ["userId,itemId", "User,Movie", "user name,product", "users,items"])
def test_forms_of_the_names_over_nothing_but_text_are_a_header(scored_keys, header):
    assert scored_keys(PAIRS, f"{header}\nann,hat\n") == [key("user", "ann"), key("item", "hat")]


def test_other_names_over_codes_are_refused_until_the_config_decides(scored_keys):
    with pytest.raises(DataError, match=r"'uid,mid' looks like a header.* write 'user,item'"):
        scored_keys(PAIRS, "uid,mid\n" + CODES)
    for header, rows in (("True", 3), ("False", 4)):
        source = PAIRS[0].replace("])", f"], header={header})")
        assert len(scored_keys((source, PAIRS[1]), "uid,mid\n" + CODES)) == 2 * rows


@pytest.mark.parametrize(
    "text",
    [
        "user,item,price\n,,USD\n" + PRICED,
        "user,item,price\n-,-,[USD]\n" + PRICED,
        "user,item\n(name),(text)\nann,hat\n",
        "user,item\nstring,string\n" + CODES,
        "user,item,price,mass\nname,text,USD,kg\n" + PRICED.replace("\n", ",1\n"),
    ],
)
def test_units_under_the_header_are_refused(scored_keys, text):
    with pytest.raises(DataError, match="looks like units or a second header"):
        scored_keys(PAIRS, text)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("", "guest,m6\n" + CODES),
        ("", "guest,hat\nu1,cap\nu2,bag\nu3,red shoes\n"),
        ("", "NA,null\n" + CODES),
        ("", "user,hat\nadmin,cap\nuser,bag\n"),
        ("user,item,price\n", "joe,pen,free\n" + PRICED),
        ("user,item\n", "(direct),(none)\nann,(none)\n"),
    ],
)
def test_an_odd_first_row_of_text_is_data(scored_keys, header, rows):
    assert len(scored_keys(PAIRS, header + rows)) == 2 * rows.count("\n")
