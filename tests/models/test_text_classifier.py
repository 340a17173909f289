"""text_classifier finds its classes, takes several labels a row, and starts from word vectors."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command
from support.keys import key

import paddle_lite as pl

TOPICS = {"Books, used": "novel", "toys": "doll", "tools": "hammer"}


def rows(count=300):
    return [
        (topic, f"I need a {word}, number {row}") for row in range(count) for topic, word in TOPICS.items()
    ]


def train(data, arguments="", **flags):
    return pl.train("text_classifier", config_args=arguments, train_data=data, **flags)


def written(lines, name="data.txt"):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


@pytest.mark.parametrize(
    ("top", "line", "arguments"),
    [
        (["id,body,topic"], '7,"{1}","{0}"', "label=topic,text=body"),
        (["text;label"], "{1};{0}", ""),
        (["label\ttext"], "{0}\t{1}", ""),
        (["topic\tbody"], "{0}\t{1}", ""),
        ([], '{0}\t"{1}', ""),
        ([], "{1}\t{0}\t7", "columns=text:label:id"),
        ([], '{{"topic": "{0}", "title": "", "body": "{1}"}}', "label=topic,text=title:body"),
    ],
)
def test_the_classes_are_found_in_any_layout(top, line, arguments):
    path = written([*top, *(line.format(*row) for row in rows())])
    model = train(path, arguments).model
    assert model.classes == sorted(TOPICS, key=str.casefold)
    assert [model.classes[each] for each in model.predict(path).argmax(axis=1)] == [x for x, _ in rows()]


def test_two_classes_may_have_several_spellings():
    lines = [f"{label}\t{label.lower().strip('.')} text" for label in ("spam", "Spam", "ham", "ham.") * 9]
    assert train(written(lines)).model.predict({"text": ["ham", "spam"]}).round().tolist() == [0, 1]


def test_a_test_with_fewer_classes_keeps_the_models():
    train(written(map("\t".join, rows())), save_dir="out")
    result = train(None, job="test", test_data=written(["toys\ta doll"], "test.txt"), save_dir="out")
    assert result.test.evaluators["classification_error_evaluator"] == 0


@pytest.mark.parametrize(
    ("lines", "arguments", "message"),
    [
        (["topic,body", "a,x", "b,y"], "label=topics,text=body", "no column 'topics' .*did you mean 'topic'"),
        (["topic,body", "a,x", "b,y"], "label=topic", "no column 'text'"),
        (["id,topic,body", "1,a,x"], "", "name those, as in label=topic,text=body"),
        (["a\tx y z w", "a\tz"], "", "has only one label, 'a'"),
        ([f"some text {row}\ta" for row in range(200)], "", "most rows have a value of their own"),
    ],
)
def test_mistakes(lines, arguments, message):
    with pytest.raises(pl.PaddleLiteError, match=message):
        train(written(lines), arguments)


@pytest.fixture
def moods():
    truth = np.random.default_rng(0).random((1500, 3)) < 0.4
    return truth, [
        [name for name, has in zip(("fear", "joy", "love"), row, strict=True) if has] for row in truth
    ]


@pytest.mark.parametrize("separator", [",", " | ", "fastText", "lists"])
def test_several_labels_a_row(moods, separator):
    truth, labels = moods
    texts = [" ".join(["so", *(f"{name}ful" for name in each)]) for each in labels]
    if separator == "lists":
        data = {"label": labels, "text": texts}
    elif separator == "fastText":
        pairs = sorted(zip(labels, texts, strict=True), reverse=True)
        data = written(" ".join([*(f"__label__{x}" for x in each), text]) for each, text in pairs)
    else:
        data = written(f"{separator.join(each)}\t{text}" for each, text in zip(labels, texts, strict=True))
    result = train(data, test_data=data)
    assert result.model.classes == ["fear", "joy", "love"]
    np.testing.assert_array_equal(result.model.predict({"text": texts}) > 0.5, truth)
    assert result.test.evaluators["f1"] == 1


def test_several_labels_through_the_commands(moods):
    written(f"{','.join(each)}\tso {' '.join(each)}" for each in moods[1])
    train("data.txt", save_dir="out")
    run_command("predict", "--model=out", "--data=data.txt", "--output=scores.csv", "--header")
    assert Path("scores.csv").read_text().startswith("fear,joy,love\n")
    report = run_command("check", "--config=text_classifier", "--data=data.txt").stdout
    assert f"{moods[0][:, 1].sum()}" in report.split("joy")[1].split()[0]
    with pytest.raises(pl.PaddleLiteError, match=r"test.txt, line 2, field 1: .*label 'hope' is unknown"):
        train("data.txt", test_data=written(["joy\tx", "joy,hope\ty"], "test.txt"))
    labelled = written(f"{','.join(each)}\tso it is" for each in moods[1] if each)
    assert len(train(labelled, "labels=one").model.classes) == 7


def test_character_ngrams_recognise_other_forms_of_a_word():
    path, unseen = written(map("\t".join, rows())), {"text": ["novels", "hammers", "dolls"]}
    assert len(set(train(path).model.predict(unseen).argmax(axis=1))) == 1
    assert train(path, "characters=3:4").model.predict(unseen).argmax(axis=1).tolist() == [0, 1, 2]


VECTORS = [
    "Novel 1 0 ",
    "novel 9 9 ",
    "doll -1 1.5e0 ",
    "hammer -1 -1.5 ",
    "U.S. 5 5 ",
    "é 3 4 ",
    "book 1 0.1 ",
]


@pytest.mark.parametrize("header", [["7 2"], []])
def test_word_vectors_fill_the_table(header):
    Path("words.vec.gz").write_bytes(gzip.compress("\r\n".join([*header, *VECTORS]).encode()))
    path = written(map("\t".join, rows()))
    checkpoint = train(path, "vectors=words.vec.gz,learning_rate=0,ngrams=1", save_dir="out").checkpoint
    keys = np.load(checkpoint / "keys" / "_embedding.w0.npy").tolist()
    table = dict(
        zip(keys, np.fromfile(checkpoint / "_embedding.w0", "<f4", offset=16).reshape(-1, 2), strict=True)
    )
    expected = {"novel": [1, 0], "doll": [-1, 1.5], "hammer": [-1, -1.5], "é": [3, 4], "book": [1, 0.1]}
    np.testing.assert_allclose([table[key("text", word)] for word in expected], list(expected.values()))
    assert np.count_nonzero(np.abs(list(table.values())).max(axis=1) > 0.5) == len(expected)


def test_word_vectors_carry_a_model_to_words_that_it_never_saw():
    path, arguments = written(map("\t".join, rows())), f"vectors={written(VECTORS, 'words.vec')},ngrams=1"
    assert train(path, arguments, save_dir="out").model.predict({"text": ["book"]}).argmax() == 0
    Path("words.vec").unlink()
    assert train(path, arguments, save_dir="out", resume=True, num_passes=6).checkpoint.name == "pass-00005"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["3 2", "a 1 2"], "has 1 vectors, but its first line says 3"),
        (["a 1 2", "b 1"], "words.vec, line 2: expected 2 values, got 1"),
        (["a 1 2", "b 1 x"], "words.vec, line 2: a value is not a finite number"),
        (["\0\1 2"], "not a text file of word vectors"),
    ],
)
def test_bad_word_vectors(lines, message):
    with pytest.raises(pl.PaddleLiteError, match=message):
        train(written(map("\t".join, rows())), f"vectors={written(lines, 'words.vec')}")


def test_the_log_says_how_to_merge_spellings_of_a_label(capsys):
    path = written(f"{topic}\t{text}" for topic, text in [*rows(20), ("TOYS", "a doll")])
    assert len(train(path, num_passes=1).model.classes) == 4
    advice = "'TOYS' and 'toys' are different classes. If they are spellings of one, set classes=3"
    assert advice in capsys.readouterr().err
    assert len(train(path, "classes=3", num_passes=1).model.classes) == 3


def test_a_word_for_no_value_can_be_a_class():
    path = written(["NA\tsent from Ohio", "EU\tsent from Spain", "SA\tsent from Peru"] * 20)
    with pytest.raises(pl.PaddleLiteError, match="take it out of missing="):
        train(path)
    assert train(path, "missing=").model.classes == ["EU", "NA", "SA"]
