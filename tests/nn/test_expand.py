"""The layer that repeats rows along sequences."""

import numpy as np
import pytest
from support.networks import Model, starts_of

from paddle_lite.errors import DataError

NESTED = {
    "starts": starts_of([3, 0, 4]),
    "sub_starts": starts_of([2, 1, 0, 4]),
    "sub_offsets": starts_of([2, 0, 2]),
}


def expanded(level, rows, sequences=None):
    model = Model()
    model.free("x", model.random.normal(size=(rows, 2)), sequences=sequences)
    model.ids("pattern", range(7), 7, **NESTED)
    model.layer("out", "expand", 2, "x", "pattern", options={"level": level}, bias=model.weight("b", 1, 2))
    return model


@pytest.mark.usefixtures("each_device")
def test_a_row_for_each_sample():
    run = expanded("non-seq", 3).check(lambda w: np.repeat(w["x"], [3, 0, 4], axis=0) + w["b"])
    assert run.slots["out"].sub_starts is NESTED["sub_starts"]


@pytest.mark.usefixtures("each_device")
def test_a_row_for_each_inner_sequence():
    model = expanded("seq", 4, {"starts": starts_of([2, 0, 2])})
    model.check(lambda w: np.repeat(w["x"], [2, 1, 0, 4], axis=0) + w["b"])


@pytest.mark.parametrize("level", ["seq", "non-seq"])
def test_rows_that_do_not_match_are_refused(level):
    with pytest.raises(DataError, match="'x' needs one row for each sequence"):
        expanded(level, 4, {"starts": starts_of([1, 1, 2])}).run()
