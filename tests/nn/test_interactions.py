"""Arithmetic between layers, pooled fields and attention, against float64 and finite differences."""

import operator

import numpy as np
import pytest
from support.networks import Model, starts_of

from paddle_lite.data.batch import Slot
from paddle_lite.job import LayerInput

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.mark.parametrize("widths", [(3, 3), (1, 3), (3, 1), (1, 1)])
@pytest.mark.parametrize(
    ("kind", "formula"), [("plus", operator.add), ("minus", operator.sub), ("times", operator.mul)]
)
def test_arithmetic(kind, formula, widths):
    model = Model()
    for name, width in zip("ab", widths, strict=True):
        model.free(name, model.random.normal(size=(4, width)))
    model.layer("out", kind, max(widths), "a", "b")
    model.check(lambda w: formula(w["a"], w["b"]))


def test_a_cross_layer_reads_one_input_three_times():
    model = Model()
    model.free("x", model.random.normal(size=(4, 3)))
    model.layer("gate", "fc", 3, LayerInput("x", model.weight("w", 3, 3)), bias=model.weight("b", 1, 3))
    model.layer("product", "times", 3, "x", "gate")
    model.layer("out", "plus", 3, "product", "x")
    model.check(lambda w: w["x"] * (w["x"] @ w["w"] + w["b"]) + w["x"])


def test_fields_with_several_keys():
    model, fields = Model(), [[0], [1, 2, 3], [4], [4], [5], [6, 6, 0, 1, 2, 3, 5]]
    weights = np.concatenate([np.full(len(keys), 1 / len(keys), np.float32) for keys in fields])
    model.keys("keys", Slot(weights, np.concatenate(fields), starts_of([5, 9])))
    table = model.weight("table", 7, 2, keyed=True)
    model.layer("out", "mixed", 6, LayerInput("keys", table, "fields", {"fields": 3, "pooled": True}))
    model.check(lambda w: np.array([w["table"][keys].mean(axis=0) for keys in fields]).reshape(2, 6))


@pytest.mark.parametrize("width", [1, 3, 11])
@pytest.mark.parametrize("keyed", [False, True])
def test_attention(width, keyed):
    model, histories = Model(), [[1, 2], [], [0, 1, 2, 3, 4, 4], [5], [3, 0, 3]]
    ids, starts = np.array([x for row in histories for x in row]), starts_of(map(len, histories))
    if keyed:
        model.keys("history", Slot(None, ids, np.arange(len(ids) + 1), starts))
    else:
        model.ids("history", ids, 6, starts=starts)
    model.free("query", 2 * model.random.normal(size=(5, width)))
    vectors = LayerInput("history", model.weight("items", 6, width, keyed=keyed), "steps", {"fields": 3})
    model.layer("out", "attention", width, vectors, "query", "history")

    def reference(w):
        rows = []
        for history, query in zip(histories, w["query"], strict=True):
            steps = w["items"][history[-3:]]
            weights = np.exp(steps @ query / width**0.5)
            rows.append(weights / weights.sum() @ steps)
        return np.array(rows)

    model.check(reference)
