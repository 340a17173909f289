from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.optim.idle import IdleSteps

RULES: tuple[str, ...]
SCATTER_OPERATIONS: tuple[str, ...]
RECORD_BYTES: int
STEPS_PER_BLOCK: int
STEPS_PER_ROUND: int

def draw_rows(
    out: Floats, rows: Indices, key: int, uniform: bool, mean: float, spread: float, threads: int
) -> None: ...
def find_distinct(ids: Indices) -> tuple[Indices, Array]: ...
def spread(values: Indices, numbers: Array) -> Indices: ...

class Plan:
    distinct: int
    def __init__(
        self,
        ids: Indices,
        offsets: Indices | None,
        weights: Floats | None,
        known: tuple[Indices, Array] | None,
        width: int,
        threads: int,
        by_bag: Floats | None = None,
    ) -> None: ...
    def write_rows(self, out: Indices) -> None: ...

def merge(plan: Plan, by_bag: Floats, places: Indices, out: Floats) -> None: ...
def scatter(plan: Plan, values: Floats, target: Floats, operation: str) -> None: ...
def pool_matrix(
    rows: Floats, ids: Indices, offsets: Indices | None, weights: Floats | None, out: Floats, threads: int
) -> None: ...

class Kernel:
    height: int
    def use(self, memory: Array) -> None: ...
    def __init__(
        self,
        layout: Mapping[str, int],
        settings: Mapping[str, float],
        idle: IdleSteps,
        period: int,
        rounding_key: int,
    ) -> None: ...
    @property
    def dynamics(self) -> dict[str, Any]: ...
    @property
    def history(self) -> tuple[Array, Array, Array]: ...
    def advance(self, rate: float, old_start: int, start: int) -> dict[str, float]: ...
    def pool(
        self,
        ids: Indices,
        offsets: Indices | None,
        weights: Floats | None,
        out: Floats,
        averaged: bool,
        threads: int,
    ) -> None: ...
    def read(self, start: int, out: Floats, averaged: bool, threads: int) -> None: ...
    def update(self, plan: Plan, d_pooled: Floats, rate: float, old_start: int, start: int) -> None: ...
    def update_all(self, gradient: Floats, rate: float, old_start: int, start: int, threads: int) -> None: ...
    def start_rows(self, start: int, count: int, rate: float, threads: int) -> None: ...
    def sweep(self, threads: int) -> None: ...
    def rebuild_records(self, base: int, rates: NDArray[Any], old_start: int, start: int) -> None: ...
