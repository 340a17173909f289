"""A record behaves as a frozen dataclass does, but for refusing changes."""

from dataclasses import dataclass, field, replace
from itertools import product

import pytest

from paddle_lite.records import mutable_record, record


def examples(declare):
    @declare
    class Point:
        x: int
        note: str = field(default="", compare=False, repr=False)

    @declare
    class Same(Point):
        pass

    @declare
    class Placed(Point):
        y: tuple = ()

    return [Point(1), Point(1, "a"), Point(2), Same(1), Placed(1), replace(Placed(1), y=(2,)), (1,)]


@pytest.mark.parametrize("options", [{}, {"slots": True}])
def test_equality_hashes_and_text(options):
    ours, usual = examples(record(**options)), examples(dataclass(frozen=True, **options))
    assert [a == b for a, b in product(ours, ours)] == [a == b for a, b in product(usual, usual)]
    assert len(set(ours)) == len(set(usual)) == 6
    assert list(map(repr, ours)) == list(map(repr, usual))


@pytest.mark.parametrize("slots", [False, True])
def test_a_mutable_record_is_compared_as_a_dataclass_is_and_has_no_hash(slots):
    ours, usual = examples(mutable_record(slots=slots)), examples(dataclass(slots=slots))
    ours[0].x = usual[0].x = 2
    assert [a == b for a, b in product(ours, ours)] == [a == b for a, b in product(usual, usual)]
    assert list(map(repr, ours)) == list(map(repr, usual))
    with pytest.raises(TypeError, match="unhashable"):
        hash(ours[0])
