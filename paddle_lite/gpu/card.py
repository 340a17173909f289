"""One NVIDIA card, through CuPy."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from paddle_lite._kernels.tables import Kernel
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import ResourceError
from paddle_lite.gpu import merging
from paddle_lite.gpu.table_kernel import CardKernel
from paddle_lite.machine import format_bytes
from paddle_lite.optim.idle import IdleSteps
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.devices import Device
from paddle_lite.tables.memory import SMALLER_TABLE

_THREADS_PER_BLOCK = 256


class CardPages:
    """`Pages` on a card."""

    def __init__(self, card: "Card", size: int, parameter: str) -> None:
        self._card = card
        problem = f"parameter {parameter!r} needs {format_bytes(size)} with its optimizer state"
        with card.active(problem, SMALLER_TABLE):
            self.bytes: Array = card.xp.zeros(size + -size % 8, np.uint8)  # kernels also view it as float64

    def move_to(self, larger: "CardPages", size: int) -> None:
        self._card.assign(larger.bytes[:size], self.bytes[:size])


class Card(Device):
    """Work is queued on CuPy's current stream."""

    def __init__(self, xp: Any, index: int) -> None:
        self.xp, self.index, self.name = xp, index, f"cuda:{index}"

    @contextmanager
    def active(self, problem: str = "", remedy: str = "use a smaller batch or model") -> Iterator[None]:
        with self.xp.cuda.Device(self.index) as device:
            try:
                yield
            except self.xp.cuda.memory.OutOfMemoryError as error:
                free, total = map(format_bytes, device.mem_info)
                raise ResourceError(
                    f"{self.name} is out of memory, with {free} of {total} free: "
                    f"{problem or str(error).rstrip('.')}; {remedy}"
                ) from None

    def launch(self, kernel: Callable[..., None], threads: int, *arguments: Any) -> None:
        """Queues kernel(thread, *arguments) for each thread. Scalars must be NumPy's, which have a size."""
        from paddle_lite.gpu.translation import cuda_kernel

        if threads:
            flat = [part for each in arguments for part in (each if isinstance(each, tuple) else [each])]
            blocks = -(-threads // _THREADS_PER_BLOCK)
            cuda_kernel(kernel)((blocks,), (_THREADS_PER_BLOCK,), (np.int64(threads), *flat))

    def memory_limit(self) -> int:
        with self.xp.cuda.Device(self.index) as device:
            return int(device.mem_info[1])

    def wait(self) -> None:
        with self.active():
            self.xp.cuda.get_current_stream().synchronize()

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        with self.active():
            array: Array = self.xp.empty(shape, dtype)
        return array

    def upload(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        with self.active():
            here: Array = self.xp.asarray(array, dtype, order="C")
        return here

    def private_indices(self, array: Array) -> Indices:
        """The card works in order, so it needs no copy."""
        return self.upload(array, np.int64)

    def all_below(self, ids: Indices, limit: int) -> bool:
        with self.active():
            return not len(ids) or int(ids.view(np.uint64).max()) < limit  # negative numbers become huge ones

    def rises_to(self, offsets: Indices, count: int) -> bool:
        if not len(offsets):
            return False
        with self.active():  # one condition, because each makes the host wait
            return bool((offsets[0] == 0) & (offsets[-1] == count) & (offsets[1:] >= offsets[:-1]).all())

    def view(self, tensor: Any) -> Array:
        with self.active():
            array: Array = tensor if isinstance(tensor, self.xp.ndarray) else self.xp.from_dlpack(tensor)
        return array

    def download(self, array: Array) -> Array:
        with self.active():
            on_host: Array = self.xp.asnumpy(array)
        return on_host

    def assign(self, target: Array, values: Array) -> None:
        with self.active():
            target[...] = self.xp.asarray(values)

    def pages(self, size: int, parameter: str) -> CardPages:
        return CardPages(self, size, parameter)

    def table_kernel(
        self, host: Kernel, layout: Mapping[str, int], idle: IdleSteps, rounding_key: int
    ) -> CardKernel:
        return CardKernel(self, host, layout, idle, rounding_key)

    def plan(self, bags: Bags, d_pooled: Floats, height: int, threads: int) -> merging.Runs:
        with self.active():
            return merging.sort_bags(self, bags, height)

    def merge(self, rows: Indices, values: Floats, threads: int) -> tuple[Indices, Floats]:
        with self.active():
            return merging.merge(self, rows, values)

    def scatter(self, rows: Indices, values: Floats, target: Floats, operation: str, threads: int) -> None:
        with self.active():
            merging.scatter(self, rows, values, target, operation)


@cache
def open_card(index: int) -> Card:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else "is installed but cannot be imported"
        raise ResourceError(
            f"a GPU needs CuPy, which {cause}; pip install cupy-cuda13x, or cupy-cuda12x for CUDA 12"
        ) from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise ResourceError(f"no NVIDIA card with a working driver was found ({error})") from None
    if index >= count:
        raise ResourceError(f"there is no card {index}: {count} can be seen, numbered from 0")
    try:
        cupy.cuda.nvrtc.getVersion()
    except RuntimeError as error:
        raise ResourceError(
            "CuPy cannot find NVRTC, which compiles its kernels; install the CUDA Toolkit"
        ) from error
    return Card(cupy, index)
