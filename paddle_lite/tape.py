"""A step as a list of operations on buffers that are reused, and the order in which threads can run them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import field, replace
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from paddle_lite._kernels.executor import Tape
from paddle_lite.records import mutable_record

_BLOCK_VALUES = 1 << 17  # A block of samples takes this many through the layers, so they stay in the cache.
_LEAST_PLANNED_WORK = 1 << 16  # The buffers of a smaller step are in the cache wherever they lie.


class NotRecordable(Exception):
    """The step does something that no operation stands for, so it must run directly."""


class Sharing(Enum):
    """How threads share an operation: by blocks of samples, by parts of its own making, or not at all."""

    BY_SAMPLES, BY_PARTS, BY_ONE = auto(), auto(), auto()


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


@mutable_record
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
    can_wait: bool = False  # It writes only its last operand, from what no operation by samples changes.


class _Task(NamedTuple):
    """A range of operations, which one thread runs on one part of their work or on one range of samples."""

    first: int
    stop: int
    part: int
    parts: int
    first_sample: int
    stop_sample: int
    waits_for: int  # the step's tasks in earlier phases


@mutable_record
class Recording:
    """The operations of one step, in the order in which running them directly would take them."""

    batch_size: int
    operations: list[Operation] = field(default_factory=list)
    feed_count: int = 0
    scratch_bytes: int = 0
    temporary: dict[Hashable, range] = field(default_factory=dict)  # addresses that may be reused
    work: int = 0  # roughly, in element-wise operations
    spared_work: int = 0  # the part of that which repeated ids spare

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
        can_wait: bool = False,
    ) -> None:
        """The operation reads all its operands, and `reads`. Operations with one `owner` share a thread."""
        read = frozenset([*reads, *(each.memory for each in operands)])
        owner = len(self.operations) if owner is None else owner
        self.operations.append(
            Operation(
                function, sharing, operands, read, frozenset(writes), state, number, value, owner, can_wait
            )
        )

    def tape(self, threads: int = 1) -> Tape:
        """Deals the operations to that many threads. Fewer can replay it."""
        ordered: list[Operation] = []
        queues: list[list[_Task]] = [[] for _ in range(threads)]
        uses = Counter(memory for each in self.operations for memory in each.reads | each.writes)
        for phase in self._phases():
            earlier = sum(map(len, queues))
            for chain in phase:
                if chain[0].sharing == Sharing.BY_SAMPLES and self.work > _LEAST_PLANNED_WORK:
                    chain = self._in_less_memory(_just_in_time(chain), uses)
                whole = _Task(len(ordered), len(ordered) + len(chain), 0, 1, 0, self.batch_size, earlier)
                for thread, task in self._divided(whole, chain, threads):
                    queues[thread].append(task)
                ordered += chain
        return Tape(ordered, queues, self.batch_size, self.scratch_bytes)

    def _in_less_memory(self, chain: Sequence[Operation], uses: Counter[Hashable]) -> list[Operation]:
        """A buffer that only this chain uses moves to one that it is done with, which is in the cache."""
        left = Counter(memory for each in chain for memory in each.reads | each.writes)
        movable = {
            memory for memory, count in left.items() if count == uses[memory] and memory in self.temporary
        }
        movable -= {x.memory for each in chain for x in each.operands if not x.rows_per_sample}
        places: dict[Hashable, range] = {}
        free: dict[int, list[range]] = defaultdict(list)  # by size
        moved = []
        for operation in chain:
            used = [each for each in dict.fromkeys(x.memory for x in operation.operands) if each in movable]
            for memory in used:
                if memory not in places:
                    spare = free[len(own := self.temporary[memory])]
                    places[memory] = spare.pop() if spare else own
            shifts = {each: places[each].start - self.temporary[each].start for each in used}
            operands = [
                x._replace(address=x.address + by) if (by := shifts.get(x.memory)) else x
                for x in operation.operands
            ]
            moved.append(replace(operation, operands=operands) if any(shifts.values()) else operation)
            for memory in used:
                left[memory] -= 1
                if not left[memory]:
                    free[len(places[memory])].append(places[memory])
        return moved

    def _divided(self, whole: _Task, chain: Sequence[Operation], threads: int) -> list[tuple[int, _Task]]:
        if chain[0].sharing == Sharing.BY_ONE:
            return [(chain[0].owner % threads, whole)]
        if chain[0].sharing == Sharing.BY_PARTS:
            return [(part, whole._replace(part=part, parts=threads)) for part in range(threads)]
        count = min(self.batch_size, threads * _blocks_for_each(chain, threads))
        bounds = pairwise(self.batch_size * block // count for block in range(count + 1))
        return [
            (block * threads // count, whole._replace(first_sample=first, stop_sample=stop))
            for block, (first, stop) in enumerate(bounds)
        ]

    def _phases(self) -> list[list[list[Operation]]]:
        """Puts each operation in the earliest phase that is safe. A phase starts when the last has ended.

        One that depends on another can share its phase only if both are in one task's chain.
        """
        phases: list[dict[Hashable, list[Operation]]] = []
        writer: dict[Hashable, tuple[int, Hashable]] = {}
        readers: dict[Hashable, set[tuple[int, Hashable]]] = {}
        for operation in self.operations:
            chain = _chain_of(operation)
            earlier = [writer[each] for each in operation.reads | operation.writes if each in writer]
            earlier += [reader for each in operation.writes for reader in readers.pop(each, ())]
            phase = max((at + (other != chain) for at, other in earlier), default=0)
            phases += [{} for _ in range(phase + 1 - len(phases))]
            phases[phase].setdefault(chain, []).append(operation)
            writer |= dict.fromkeys(operation.writes, (phase, chain))
            for each in operation.reads - operation.writes:
                readers.setdefault(each, set()).add((phase, chain))
        return [list(chains.values()) for chains in phases]


def _chain_of(operation: Operation) -> Hashable:
    if operation.sharing == Sharing.BY_PARTS:
        return "parts", id(operation)
    return "samples" if operation.sharing == Sharing.BY_SAMPLES else operation.owner


def _just_in_time(chain: Sequence[Operation]) -> list[Operation]:
    """Puts off each lookup until its rows are needed."""
    ordered: list[Operation] = []
    waiting: dict[Hashable, Operation] = {}
    for operation in chain:
        ordered += [waiting.pop(x.memory) for x in operation.operands if x.memory in waiting]
        if operation.can_wait:
            waiting[operation.operands[-1].memory] = operation
        else:
            ordered.append(operation)
    return [*ordered, *waiting.values()]


def _blocks_for_each(chain: Sequence[Operation], threads: int) -> int:
    """Every block reads the weights again, so it should have several times as many values of its own."""
    operands = {
        (each.feed, each.address): each for operation in chain for each in operation.operands
    }.values()
    own = sum(each.rows * each.columns for each in operands if each.rows_per_sample)
    shared = sum(each.rows * each.columns for each in operands if each.row_step and not each.rows_per_sample)
    return max(1, own // (threads * max(_BLOCK_VALUES, 3 * shared)))
