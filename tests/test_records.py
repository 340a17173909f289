"""A record behaves as a frozen dataclass does, but for refusing changes."""

from dataclasses import dataclass, field, replace
from itertools import product

import pytest

from paddle_lite.records import record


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
