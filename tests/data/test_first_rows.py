"""Headers are told from data, and class labels are found, without losing or inventing a row."""

import pytest
from support.data_jobs import samples_of
from support.keys import key

from paddle_lite.data.sources import open_for_scoring, open_for_tables
from paddle_lite.data.tabular import delimited
from paddle_lite.data.text import lines as text_blocks
from paddle_lite.errors import DataError

RATINGS = (
    'CsvData(names=["user", "item", "rating", "time"])',
    'label_column("rating", 0), key_columns(["user", "item"])',
)
MESSAGES = r'CsvData(names=["y", "text"], separator="\t")', 'label_column("y"), key_columns("text")'


@pytest.fixture
def scored_keys(write, declare, open_table):
    """`trained_on` is the text of the training file. Without it, the model remembers no layout."""

    def scored_keys(config, text, classes=None, trained_on=None):
        layout = trained_on and open_table(*config, write(trained_on, "train"), training=True).layout
        path = write(text)
        reader = open_for_scoring(declare(*config, path), [str(path)], classes, layout)
        return [each for rows in reader.rows() for each in rows.batch.slots["keys"].ids.tolist()]

    return scored_keys


MOVIELENS = "userId,movieId,rating,timestamp\n1,2,3,4\n"
TWO_RATINGS = [key("user", "1"), key("item", "07"), key("user", "2"), key("item", "8")]


@pytest.mark.parametrize(
    "text",
    [
        "userId,movieId,timestamp\n1,07,5\n2,8,5\n",
        "movieId;userId\n07;1\n8;2\n",
        "Ratings of May,\n,\nitem,user\n07,1\n8,2\n",
        "_1,_2,_3,_4\n1,07,4,5\n2,8,4,5\n",
        "1::07\n2::8\n",
        "1;07;3,5;5\n2;8;4,5;5\n",
        "1,07,unrated,5\n2,8,4,5\n",
    ],
)
def test_each_rating_is_scored_once(scored_keys, text):
    assert scored_keys(RATINGS, text, trained_on=MOVIELENS) == TWO_RATINGS


@pytest.mark.parametrize("top", ["uid,mid,r,t", "0,1,2,3", "Ratings of May,,,", "guest,new,,", "3", "3\n4"])
def test_a_first_line_that_is_no_known_header_is_never_dropped(scored_keys, top):
    with pytest.raises(DataError, match="line 1: "):
        scored_keys(RATINGS, f"{top}\n" + "1,07,4,5\n2,8,4,5\n" * 2, trained_on=MOVIELENS)


@pytest.mark.parametrize(
    ("setting", "top"), [("skip_rows=2", "Export\n9,9,9,9\n"), ("header=True", "a,b,c,d\n")]
)
def test_scoring_skips_only_the_lines_that_training_skipped(scored_keys, setting, top):
    config, rows = (RATINGS[0].replace("])", f"], {setting})"), RATINGS[1]), "1,07,4,5\n2,8,4,5\n"
    for text in (top + rows, rows, "user,item,rating,time\n" + rows):
        assert scored_keys(config, text, trained_on=top + rows) == TWO_RATINGS
    assert scored_keys(config, top + rows) == TWO_RATINGS


@pytest.mark.parametrize("block_bytes", [2, 1 << 20])
@pytest.mark.parametrize(
    ("text", "rows"),
    [("\na\n\n \r\nb\n\n\n", ["a", "", "", "b"]), ("text\n\na\n", ["", "a"]), ("a\r\n\r\nb", ["a", "", "b"])],
)
def test_a_blank_line_between_the_rows_of_one_column_is_a_row(
    scored_keys, monkeypatch, block_bytes, text, rows
):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(delimited, "TOP_BYTES", 1)
    monkeypatch.setattr(delimited, "_TOP_LINES", 2)
    assert scored_keys(MESSAGES, text) == [key("text", row) for row in rows]


def test_training_files_whose_headers_disagree_are_refused(write, open_table):
    paths = write("who,what,stars,date\n1,2,3,4\n", "a.csv"), write("who,what,date,stars\n1,2,4,3\n", "b.csv")
    with pytest.raises(DataError, match=r"column 'date' is 'time' in .*a\.csv but 'rating' in .*b\.csv"):
        open_table(*RATINGS, *paths, training=True)
    layout = open_table(*RATINGS, paths[0], training=True).layout
    assert samples_of(open_table(*RATINGS, paths[1], layout=layout)) == [
        ([3], [key("user", 1), key("item", 2)])
    ]


@pytest.mark.parametrize(
    "last", ["Total,,6000,", ",Grand total:,6000,7", "Yhteensä,,6000,", ",,21,", "Total,All,21,6"]
)
def test_a_total_is_no_sample(write, open_table, last):
    path = write("u1,m1,3,1\nu2,m2,4,1\n" * 3 + last + "\n,,,\n")
    with pytest.raises(DataError, match=r"line 7: .* looks like a total"):
        samples_of(open_table(*RATINGS, path))
    assert (
        len(samples_of(open_table(RATINGS[0].replace("])", "], skip_bad_lines=1)"), RATINGS[1], path))) == 6
    )


@pytest.mark.parametrize("last", ["guest,m3,2,1", "Total,m3,2,1", "u3,,2,"])
def test_an_odd_last_row_is_a_sample(write, open_table, last):
    assert len(samples_of(open_table(*RATINGS, write("u1,m1,3,1\nu2,m2,4,1\n" + last)))) == 3


@pytest.mark.parametrize(
    "text",
    [
        "text,y\n{rows}Average,0\n",
        "text,y\n{rows}Great product,\n",
        "text,y\nGreat product,\n{rows}",
        'text,y\n"Hi John,\nplease call me back",1\n{rows}',
    ],
)
def test_short_texts_and_absent_labels_are_ordinary_rows(scored_keys, text):
    config = "CsvData()", MESSAGES[1]
    assert len(scored_keys(config, text.format(rows="it was all very good,1\n" * 5))) == 6


@pytest.mark.parametrize(
    ("header", "row", "count"),
    [
        ("y,text", "{}{},{}", 9),
        ("y,text", "{}{},{}\r\r", 9),
        ("id,text", "v{1}{0},{2}", 3),
        ("text", "{2}", 30),
    ],
)
def test_stray_quotes_are_found_without_known_labels(scored_keys, header, row, count):
    texts = ["a"] * 30 + ['"Weird Al', *["b"] * count, 'Vinyl 12"']
    lines = [header, *(row.format("c", i, text) for i, text in enumerate(texts))]
    with pytest.raises(DataError, match="a quote opens here"):
        scored_keys(("CsvData()", MESSAGES[1]), "\n".join(lines))


def test_a_header_that_numbers_the_columns_gives_them_no_names(scored_keys):
    config = 'CsvData(names=["y", "user", "item"])', 'label_column("y"), key_columns(["user", "item"])'
    assert (
        scored_keys(config, "_c0,_c1\n1,07\n2,8\n", trained_on="_c0,_c1,_c2\n1,5,6\n0,5,6\n") == TWO_RATINGS
    )


def test_a_feature_that_looked_like_labels_under_a_header_may_come_first(scored_keys):
    config = 'CsvData(names=["y", "mobile", "site"])', 'label_column("y"), key_columns(["mobile", "site"])'
    assert len(scored_keys(config, "1,a\n0,b\n" * 15, trained_on="y,mobile,site\n1,0,a\n0,1,b\n")) == 60


def test_the_decimal_comma_of_training_settles_three_digits(scored_keys):
    config, trained_on = ("CsvData(names=['n', 's'])", 'key_columns(bucketed("n", [2]))'), "3,5;a\n"
    assert scored_keys(config, "n;s\n1,250;a\n", trained_on="n;s\n" + trained_on) == [key("n", 0)]
    with pytest.raises(DataError, match="decimal mark is a comma"):
        scored_keys(config, "n;s\n1.250;a\n", trained_on="n;s\n" + trained_on)


@pytest.mark.parametrize("names", [["y", "a", "b", "c"], ["a", "b", "c", "y"]])
def test_a_file_that_kept_its_label_and_lost_a_feature_is_refused(scored_keys, names):
    config = f"CsvData(names={names})", 'label_column("y"), key_columns(["a", "b", "c"])'

    def text(without=None, first=5):
        rows = [{"y": i % 2, "a": i % first, "b": i % 7, "c": i % 9} for i in range(30)]
        return "".join(",".join(str(row[name]) for name in names if name != without) + "\n" for row in rows)

    for lacking in "abc":
        with pytest.raises(DataError, match="holds only labels, so the lacking one may not be 'y'"):
            scored_keys(config, text(lacking), trained_on=text())
    for first in (2, 5):
        assert len(scored_keys(config, text("y", first), trained_on=text(first=first))) == 90


@pytest.mark.parametrize(
    ("label", "text"), [("?", "prize"), ("-1", "prize"), ("ham", "text"), ("unsure", "win a free prize")]
)
def test_an_odd_first_message_is_scored(scored_keys, label, text):
    keys = scored_keys(MESSAGES, f"{label}\t{text}\nham\thi\n", ["ham", "spam"])
    assert keys == [key("text", text), key("text", "hi")]


def test_renamed_columns_in_another_order_are_refused(write, open_table):
    with pytest.raises(DataError, match="'userId' would be read as 'item', not as 'user'"):
        open_table(*RATINGS, write("movieId,userId,rating,timestamp\n07,1,4,5\n"), training=True)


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
def test_the_classes_and_their_order(write, open_table, text, classes, guessed):
    reader = open_table(*MESSAGES, write(text), training=True)
    assert reader.classes == classes
    assert sorted(samples_of(reader)) == [(0, [key("text", "b")]), (1, [key("text", "a")])]
    assert bool(reader.layout.aliases) == guessed


def test_a_header_among_the_classes_is_pointed_out(write, open_table):
    path = write("Category\tMessage\n" + "ham\ta\n" * 200 + "spam\tb\n")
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
        scored_keys(config, "1,5\n0,6\n")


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
def test_forms_of_the_names_over_nothing_but_text_are_refused(scored_keys, header):
    with pytest.raises(DataError, match="looks like a header"):
        scored_keys(PAIRS, f"{header}\nann,hat\n")


def test_other_names_over_codes_are_refused_until_the_config_decides(scored_keys):
    with pytest.raises(DataError, match=r"'uid,mid' looks like a header.* put the header 'user,item'"):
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
