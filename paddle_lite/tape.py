"""A step as a list of operations on buffers that are reused, and the order in which threads can run them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from paddle_lite._kernels.executor import Sharing, Tape


class NotRecordable(Exception):
    """The step does something that no operation stands for, so it must run directly."""


class Operand(NamedTuple):
    """A matrix of float32, or other memory, as the executor finds it.

    A *feed* is memory that changes with the batch: the data, each step's random key, or a place for results.
    """

    memory: Hashable  # equal for operands that may overlap
    address: int  # in a feed, from the start of the batch
    rows: int = 1
    columns: int = 1
    row_step: int = 0
    column_step: int = 0
    rows_per_sample: int = 0  # 0 unless its rows belong to the batch's samples, in their order
    feed: int = -1
    advance: int = 0  # the bytes from one batch of a feed to the next


@dataclass
class Operation:
    """One call of a kernel. `_kernels/common/calls.pxd` describes its arguments."""

    function: int
    sharing: Sharing
    operands: Sequence[Operand]
    reads: frozenset[Hashable]
    writes: frozenset[Hashable]
    state: int = 0
    number: int = 0
    value: float = 0.0
    owner: int = 0
    ends_phase: bool = False


@dataclass
class Recording:
    """The operations of one step, in the order in which running them directly would take them."""

    batch_size: int
    operations: list[Operation] = field(default_factory=list)
    feed_count: int = 0
    scratch_bytes: int = 0
    work: int = 0  # roughly, in element-wise operations

    def new_feed(self, advance: int) -> Operand:
        """Memory whose address is given for each replay, by its place among the feeds."""
        self.feed_count += 1
        return Operand(("feed", self.feed_count), 0, feed=self.feed_count - 1, advance=advance)

    def add(
        self,
        function: int,
        sharing: Sharing,
        operands: Sequence[Operand],
        writes: Iterable[Hashable],
        *,
        reads: Iterable[Hashable] = (),
        state: int = 0,
        number: int = 0,
        value: float = 0.0,
        owner: int | None = None,
    ) -> None:
        """The operation reads all its operands, and `reads`. Operations with one `owner` share a thread."""
        read = frozenset([*reads, *(each.memory for each in operands)])
        owner = len(self.operations) if owner is None else owner
        self.operations.append(
            Operation(function, sharing, operands, read, frozenset(writes), state, number, value, owner)
        )

    def tape(self) -> Tape:
        """Puts each operation in the earliest phase that is safe. Threads wait for each other between phases.

        One that depends on another can share its phase only if each thread then reads what it wrote itself.
        """
        phases: list[list[Operation]] = []
        writer: dict[Hashable, tuple[int, Operation]] = {}
        readers: dict[Hashable, list[tuple[int, Operation]]] = {}
        for operation in self.operations:
            earlier = [writer[each] for each in operation.reads | operation.writes if each in writer]
            earlier += [reader for each in operation.writes for reader in readers.pop(each, ())]
            phase = max((at + (not _on_same_threads(operation, other)) for at, other in earlier), default=0)
            phases += [[] for _ in range(phase + 1 - len(phases))]
            phases[phase].append(operation)
            writer |= dict.fromkeys(operation.writes, (phase, operation))
            for each in operation.reads - operation.writes:
                readers.setdefault(each, []).append((phase, operation))
        for operations in phases:
            operations[-1].ends_phase = True
        return Tape(
            [each for operations in phases for each in operations], self.batch_size, self.scratch_bytes
        )


def _on_same_threads(one: Operation, other: Operation) -> bool:
    if one.sharing != other.sharing or one.sharing == Sharing.BY_PARTS:
        return False
    return one.sharing == Sharing.BY_SAMPLES or one.owner == other.owner
