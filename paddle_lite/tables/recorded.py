"""A table's lookups and updates, as the operations of a recorded step."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from paddle_lite._kernels import tables as kernels
from paddle_lite.arrays import Array
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.key_index import KeyIndex
from paddle_lite.tables.keyed_table import KeyedTable
from paddle_lite.tables.run_rows import RunIds, RunRows
from paddle_lite.tables.table import Table
from paddle_lite.tape import NotRecordable, Operand, Recording, Sharing

# Beyond this many values in a batch's wide rows, threads do better to find their own, as in direct steps.
_MOST_WIDE_VALUES = 1 << 20
_FEWEST_SHARED_VALUES = 1 << 15  # A smaller table is left to one thread, in whose cache it then stays.
_ELEMENTS_PER_ID = 8  # what finding and adding a row costs, beside its width
_ELEMENTS_TO_CATCH_UP = 32  # a weight that moves while its row is idle


class NumberedBags(NamedTuple):
    """One table's bags in a run."""

    ids: RunIds
    rows: RunRows | None  # if the table is keyed
    feed: Array
    pointed_to: tuple[Bags, Array]  # This keeps them alive.


class RecordedTable:
    """Records the operations on one parameter. `owner` is the thread of those that only one can run."""

    def __init__(self, table: Table, recording: Recording, owner: int) -> None:
        parameter = table.parameter
        self.table, self._steps = table, kernels.TableSteps(table.kernel)
        self._recording, self._owner = recording, owner
        self._sharing = self._sharing_of(len(table) * parameter.width)
        self._is_wide = not kernels.has_compact_rows(parameter.width)
        recording.scratch_bytes = max(recording.scratch_bytes, self._steps.scratch_size)

    @property
    def hands_over_rows(self) -> bool:
        """Whether one thread looks up all its wide rows, which then go to other cores' caches and back."""
        return self._is_wide and self._sharing == Sharing.BY_ONE

    @staticmethod
    def _sharing_of(values: int) -> Sharing:
        return Sharing.BY_PARTS if values >= _FEWEST_SHARED_VALUES else Sharing.BY_ONE

    def _add(
        self,
        name: str,
        sharing: Sharing,
        operands: Sequence[Operand],
        *writes: Hashable,
        after: Sequence[Hashable] = (),
        can_wait: bool = False,
    ) -> None:
        self._recording.add(
            kernels.OPERATIONS[name],
            sharing,
            operands,
            writes,
            reads=[self._steps, *after],
            state=self._steps.address,
            owner=self._owner,
            can_wait=can_wait,
        )

    def lookup(self, pooled: Operand, parts: Sequence[Hashable], uses: Sequence[Bags]) -> int:
        """Records the pooling of bags like those of the `uses`. Returns the place of the feed of their bags.

        `parts` names the memory of each use of the table, which lie end to end in `pooled`.
        """
        self._bags, width = self._recording.new_feed(kernels.NUMBERED_BATCH_BYTES), self.table.parameter.width
        ids = sum(len(bags.ids) for bags in uses)
        if self._is_wide and ids * width > _MOST_WIDE_VALUES:
            raise NotRecordable("a lookup so large that Python's share of the step is negligible")
        self._sharing = self._sharing_of(ids * width)
        catching_up = _ELEMENTS_TO_CATCH_UP * width if self.table.idle_weights_move else 0
        self._recording.work += ids * (2 * (width + _ELEMENTS_PER_ID) + catching_up)
        if catching_up and not self._is_wide:  # Compact rows are caught up once, however often they occur.
            repeats = ids - sum(len(bags.find_distinct().ids) for bags in uses)
            self._recording.spared_work += repeats * catching_up
        if self._is_wide:
            self._add("group_by_row", Sharing.BY_ONE, [self._bags], self._steps)
            self._add("pool_wide", self._sharing, [self._bags, pooled], *parts)
        else:
            self._add("read_distinct", self._sharing, [self._bags], self._steps)
            sharing = Sharing.BY_SAMPLES if pooled.rows_per_sample else Sharing.BY_ONE
            self._add("pool_distinct", sharing, [self._bags, pooled], *parts, can_wait=True)
        return self._bags.feed

    def add_squares(self, d_pooled: Operand, parts: Sequence[Hashable], total: Operand) -> None:
        """Records the sum of the squares of the rows' gradients, which is added to a float64 `total`."""
        operands = [self._bags, d_pooled, total]
        self._add("add_row_squares", Sharing.BY_ONE, operands, self._steps, total.memory, after=parts)

    def update(self, d_pooled: Operand, parts: Sequence[Hashable], cost: Hashable) -> None:
        """Records a step on the rows that were looked up, which waits until the `cost` has been checked."""
        if not self._is_wide:
            self._add("merge_distinct", Sharing.BY_ONE, [self._bags, d_pooled], self._steps, after=parts)
        self._add("update_distinct", self._sharing, [self._bags, d_pooled], self._steps, after=[*parts, cost])
        self._add("count_step", Sharing.BY_ONE, [], self._steps)

    def update_dense(self, weights: Operand, gradient: Operand, cost: Hashable) -> None:
        """Records a step on every row."""
        self._recording.work += 2 * weights.rows * weights.columns
        self._add("update_whole", self._sharing, [gradient], self._steps, weights.memory, after=[cost])
        self._add("count_step", Sharing.BY_ONE, [], self._steps)

    def prepare(self, bags: Bags, ids: RunIds, found: dict[KeyIndex, RunRows]) -> NumberedBags:
        """On the reading thread. `found` has what other tables made of the same ids."""
        rows = self.table.find_ahead(ids, found) if isinstance(self.table, KeyedTable) else None
        read, written = (rows.read, rows.written) if rows else (ids.distinct, ids.distinct)
        feed, offsets = kernels.numbered_batches(bags, ids.numbers, ids.distinct_starts, read, written)
        return NumberedBags(ids, rows, feed, (bags, offsets))

    def begin_steps(self, bags: NumberedBags | None, first: int, count: int) -> None:
        """Comes before the replay of that many scheduled steps, from the run's batch `first`."""
        table, heights = self.table, None
        if bags and bags.rows and isinstance(table, KeyedTable):
            heights = table.draw_arrivals(bags.rows, first, count)
        self._steps.begin(table.scheduled_rates(count), bags.ids.most_ids if bags else 0, heights)
