"""Kernels and products that are recorded once, gathered into a few launches, and then queued for each step.

Kernels that do not depend on each other share a launch. So do element-wise ones that do, since each thread
then reads only what it wrote itself. What differs between steps is a `Variable`.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from paddle_lite.arrays import Array
from paddle_lite.gpu import launching
from paddle_lite.gpu.launching import Signature
from paddle_lite.gpu.matrix import Matrix, bound_product
from paddle_lite.records import record


class Gpu(Protocol):
    """What a program needs of `CudaDevice`."""

    index: int

    @property
    def blas_handle(self) -> int: ...

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Array: ...

    def upload(self, array: Array) -> Array: ...


@record(slots=True)
class Variable:
    """An argument, or a count of threads, that is set for each step."""

    kind: str  # as in a `Signature`
    column: int  # of its first word, in `Values`


@record(slots=True)
class Own:
    """A matrix of which thread t reads or writes element t alone."""

    matrix: Matrix


class _Use(NamedTuple):
    matrix: Matrix | None  # None for memory that is only named
    is_own: bool
    writes: bool
    level: int


class _Call(NamedTuple):
    signature: Signature
    words: list[int]  # the column of each, in `Values`
    threads: int  # the column of their count
    chain: Hashable


class _Launch(NamedTuple):
    function: Callable[..., None]
    number: int


class Values:
    """The words of some consecutive steps, with a row for each. One value may be given for all the steps."""

    def __init__(self, words: Array) -> None:
        self.words = words
        self.sent: list[tuple[Variable, Sequence[Array | None]]] = []

    def __len__(self) -> int:
        return len(self.words)

    def between(self, first: int, stop: int) -> "Values":
        return Values(self.words[first:stop])

    def set(self, variable: Variable, integers: Any) -> None:
        (self.words.view(np.uint64) if variable.kind == "L" else self.words)[:, variable.column] = integers

    def set_floats(self, variables: Sequence[Variable], rows: Any) -> None:
        """For float32 variables that were made one after another."""
        first = 2 * variables[0].column
        self.words.view(np.float32)[:, first : first + 2 * len(variables) : 2] = rows

    def set_array(self, variable: Variable, array: Any, starts: Any = 0, lengths: Any = None) -> None:
        """Each step gets a part of that CuPy array, or else all of it."""
        self.words[:, variable.column] = array.data.ptr + starts * array.itemsize
        self.words[:, variable.column + 1] = array.size if lengths is None else lengths

    def set_rows(self, variable: Variable, array: Any) -> None:
        """Each step gets an equal part of that CuPy array."""
        length = array.size // len(self)
        self.set_array(variable, array, np.arange(len(self)) * length, length)

    def send(self, variable: Variable, arrays: Sequence[Array | None]) -> None:
        """Gives each step a contiguous host array, or with None leaves it alone. All are uploaded as one."""
        self.sent.append((variable, arrays))


class Program:
    """Records calls. After `finish`, `run` queues them on the current stream."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._constants: list[int] = []  # a word for each column, which for a variable is 0
        self._derived: list[tuple[Variable, int, Callable[[Array], Array]]] = []
        self._arguments: list[Any] = []  # This keeps their memory alive.
        self._uses: dict[Hashable, list[_Use]] = defaultdict(list)
        # Kernels have the even levels, and products the odd ones.
        self._levels: dict[int, list[Any]] = defaultdict(list)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        """Memory that each step may use."""
        return self._gpu.empty(shape, dtype)

    def scalar(self, dtype: DTypeLike = np.int64) -> Variable:
        return Variable(np.dtype(dtype).char, self._columns([0])[0])

    def array(self, dtype: DTypeLike = np.float32) -> Variable:
        """It is empty unless it is set."""
        return Variable(np.dtype(dtype).char + "*", self._columns([0, 0])[0])

    def count(self, source: Variable, function: Callable[[Array], Array] = np.positive) -> Variable:
        """A function of a scalar, or of an array's length, which needs no setting."""
        self._derived.append((result := self.scalar(), source.column + ("*" in source.kind), function))
        return result

    def _columns(self, words: Iterable[int]) -> list[int]:
        first = len(self._constants)
        self._constants += words
        return list(range(first, len(self._constants)))

    def add(
        self,
        kernel: Callable[..., None],
        threads: int | Variable,
        arguments: Sequence[Any],
        reads: Iterable[Hashable],
        writes: Iterable[Hashable],
    ) -> None:
        """What it reads and writes is each a `Matrix`, an `Own` one, or any name for other memory."""
        kinds, words = [], []
        for argument in launching.flattened(arguments):
            kind, columns = self._words_of(argument)
            kinds.append(kind)
            words += columns
        reads, writes = list(reads), list(writes)
        is_element_wise = any(isinstance(each, Own) for each in reads + writes)
        column = threads.column if isinstance(threads, Variable) else self._columns([threads])[0]
        call = _Call(Signature.of(kernel, kinds), words, column, threads if is_element_wise else object())
        self._levels[self._place(reads, writes, parity=0)].append(call)

    def multiply(self, a: Matrix, b: Matrix, out: Matrix) -> None:
        self._arguments += a, b, out
        self._levels[self._place([a, b], [out], parity=1)].append(bound_product(a, b, out))

    def _words_of(self, argument: Any) -> tuple[str, list[int]]:
        if isinstance(argument, Variable):
            return argument.kind, [argument.column, argument.column + 1][: 1 + ("*" in argument.kind)]
        self._arguments.append(argument)
        (kind,), values = launching.kinds_and_values([argument])
        if "*" in kind and not values[1]:
            return kind + launching.ALWAYS_EMPTY, []
        packed = struct.pack("=" + launching.format_of(kind), *values)
        return kind, self._columns(np.frombuffer(packed, np.int64).tolist())

    def _place(self, reads: Sequence[Hashable], writes: Sequence[Hashable], parity: int) -> int:
        """The earliest level at which a call is safe."""
        uses = [(*_described(each), False) for each in reads] + [(*_described(each), True) for each in writes]
        level = 0
        for memory, matrix, is_own, is_written in uses:
            for earlier in self._uses[memory]:
                if not (is_written or earlier.writes):
                    continue
                if not (matrix and earlier.matrix):
                    level = max(level, earlier.level + 1)
                elif is_own and earlier.is_own and matrix.has_elements_of(earlier.matrix):
                    level = max(level, earlier.level)
                elif matrix.may_overlap(earlier.matrix):  # The products of one level run in their order.
                    level = max(level, earlier.level + 1 - earlier.level % 2)
        level += (level + parity) % 2
        for memory, matrix, is_own, is_written in uses:
            self._uses[memory].append(_Use(matrix, is_own, is_written, level))
        return level

    def finish(self) -> None:
        """Compiles the launches."""
        self._queued: list[_Launch | Callable[[int], None]] = []
        columns: list[int] = []  # of the words of all launches, end to end
        fields: list[tuple[str, type, int]] = []
        counts: list[int] = []  # the column of each chain's count of threads
        first_counts = []
        for level, calls in sorted(self._levels.items()):
            if level % 2:
                self._queued += calls
                continue
            for chains in _as_launches(calls):
                first_counts.append(len(counts))
                counts += [chain[0].threads for chain in chains]
                words = [word for chain in chains for word in _words_of_chain(chain)]
                columns += words
                signatures = tuple(tuple(call.signature for call in chain) for chain in chains)
                function = launching.bound(signatures, self._gpu.index)
                self._queued.append(_Launch(function, len(fields)))
                fields.append((f"launch{len(fields)}", np.void, 8 * len(words)))
        self._record = np.dtype(fields)
        self._word_columns, self._count_columns = np.array(columns), np.array(counts)
        self._first_counts, self._template = np.array(first_counts), np.array(self._constants, np.int64)

    def values(self, steps: int) -> Values:
        """Any thread may make and fill them."""
        return Values(np.tile(self._template, (steps, 1)))

    def run(self, values: Values) -> None:
        """Queues the steps. Nothing here waits for the GPU."""
        words = values.words
        _uploaded = self._upload(values)  # CuPy may reuse it afterwards, but only later in this stream.
        for variable, source, function in self._derived:
            words[:, variable.column] = function(words[:, source])
        blocks = launching.blocks_for(words.take(self._count_columns, axis=1))
        grids = np.add.reduceat(blocks, self._first_counts, axis=1).tolist()
        records = words.take(self._word_columns, axis=1).view(self._record)
        handle, block = self._gpu.blas_handle, (launching.THREADS_PER_BLOCK,)
        by_launch = [records[name] for name in self._record.names or ()]
        for step, grid in enumerate(grids):
            for each in self._queued:
                if not isinstance(each, _Launch):
                    each(handle)
                elif grid[each.number]:
                    each.function((grid[each.number],), block, (by_launch[each.number][step],))

    def _upload(self, values: Values) -> Array | None:
        pieces: list[memoryview | bytes] = []
        places, size = [], 0
        for variable, arrays in values.sent:
            for step, array in enumerate(arrays):
                if array is not None:
                    pieces += array.data, bytes(-array.nbytes % 8)
                    places.append((step, variable.column, size, array.size))
                    size += array.nbytes + -array.nbytes % 8
        if not places:
            return None
        uploaded: Any = self._gpu.upload(np.frombuffer(b"".join(pieces), np.uint8))
        steps, columns, starts, lengths = np.array(places).T
        values.words[steps, columns], values.words[steps, columns + 1] = uploaded.data.ptr + starts, lengths
        return uploaded  # type: ignore[no-any-return]


def _described(used: Hashable) -> tuple[Hashable, Matrix | None, bool]:
    matrix = used.matrix if isinstance(used, Own) else used
    if not isinstance(matrix, Matrix):
        return used, None, False
    return matrix.holder.data.mem.ptr, matrix, isinstance(used, Own)


def _words_of_chain(chain: Sequence[_Call]) -> list[int]:
    return [chain[0].threads, *(word for call in chain for word in call.words)]


def _as_launches(calls: Sequence[_Call]) -> Iterator[list[list[_Call]]]:
    """The chains of each launch. A level takes several only if its words would not fit in one."""
    chains: dict[Hashable, list[_Call]] = {}
    words = 0
    for call in calls:
        if words + 1 + len(call.words) > launching.MOST_WORDS:
            yield list(chains.values())
            chains, words = {}, 0
        chains.setdefault(call.chain, []).append(call)
        words += 1 + len(call.words)
    yield list(chains.values())


class AtOnce:
    """Has the methods with which a `Program` records, and queues each call at once."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self.empty = gpu, gpu.empty

    def add(
        self,
        kernel: Callable[..., None],
        threads: int,
        arguments: Sequence[Any],
        reads: Iterable[Hashable],
        writes: Iterable[Hashable],
    ) -> None:
        if threads:
            launching.launch(self._gpu.index, kernel, threads, arguments)

    def multiply(self, a: Matrix, b: Matrix, out: Matrix) -> None:
        bound_product(a, b, out)(self._gpu.blas_handle)


def copy_elements(thread: Any, source: Any, target: Any) -> None:
    """Copies a flat array."""
    target[thread] = source[thread]
