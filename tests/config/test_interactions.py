"""Operators on layers, cross layers and fields with several keys, from a config to their scores."""

from pathlib import Path

import numpy as np
import pytest
from support.cluster import weights
from support.keys import key

import paddle_lite as pl

CONFIG = """
from paddle_lite.config import *
import numpy
settings(batch_size=2, learning_rate=0, num_passes=2)
TrainData(CsvData())
a, b, c = (numeric_columns(list(names), name=names) for names in ("uv", "wx", "y"))
out = addto_layer({}, name="out")
outputs(sum_cost(out))
"""
COLUMNS = dict(zip("uvwxy", np.random.default_rng(0).normal(size=(5, 3)).round(2), strict=True))
A, B, C = (np.column_stack([COLUMNS[name] for name in names]) for names in ("uv", "wx", "y"))


def scores(expression):
    Path("model.py").write_text(CONFIG.format(expression))
    rows = zip(*COLUMNS.values(), ["p|q|q", "", "p"], "sst", strict=True)
    Path("data.csv").write_text("u,v,w,x,y,tags,site\n" + "".join(",".join(map(str, x)) + "\n" for x in rows))
    checkpoint = pl.train("model.py", train_data="data.csv", save_dir="out").checkpoint
    return pl.load(checkpoint).predict("data.csv"), weights(checkpoint)


def test_operators():
    expression = "(1 - a) * b - (c + 2) * 3 + -a * c - 0.5 + numpy.float32(2) * b + sum([a, b])"
    expected = eval(expression, {"a": A, "b": B, "c": C, "numpy": np})
    np.testing.assert_allclose(scores(expression)[0], expected, atol=1e-5)


@pytest.mark.parametrize("rank", [None, 1])
def test_cross_layer(rank):
    found, w = scores(f"cross_layer(a, b, rank={rank}, name='cross')")
    matrix = w["_cross_down.w0"] @ w["_cross_gate.w0"] if rank else w["_cross_gate.w0"]
    np.testing.assert_allclose(found, A * (B @ matrix + w["_cross_gate.wbias"]) + B, atol=1e-5)


def test_a_field_is_the_mean_of_its_keys():
    fields = "key_columns([multi_valued('tags'), 'site'], fields=True)"
    found, w = scores(f"embedding_layer({fields}, 2, param_attr=ParamAttr('table'))")
    names = sorted([("tags", x) for x in ("p", "q", "")] + [("site", x) for x in "st"], key=lambda x: key(*x))
    row = dict(zip((value for _, value in names), w["table"], strict=True))
    tags = [(row["p"] + 2 * row["q"]) / 3, row[""], row["p"]]
    np.testing.assert_allclose(found, np.hstack([tags, [row[x] for x in "sst"]]), atol=1e-7)


def test_a_sequence_column_feeds_a_recurrent_layer():
    found, _ = scores("last_seq(simple_lstm(embedding_layer(sequence_column('tags'), 4), 2))")
    assert found.any(axis=1).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + y", "same size, or one of them size 1, but 'x' has 100 and 'y' has 4"),
        ("x * 'y'", "combine a layer with a layer or a number"),
        ("attention_layer(fc_layer(x, 4), y, steps=2)", "must be a data layer of ids"),
        ("attention_layer(x, y)", "needs steps="),
    ],
)
def test_mistakes(refusal, text, message):
    assert message in refusal(text)
