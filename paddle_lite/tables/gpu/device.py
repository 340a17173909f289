"""One NVIDIA GPU, through CuPy."""

import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from paddle_lite._kernels.tables import Kernel
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import ResourceError
from paddle_lite.gpu import launching
from paddle_lite.machine import format_bytes
from paddle_lite.optim.idle import IdleSteps
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.changes import Change
from paddle_lite.tables.devices import Result, TableDevice
from paddle_lite.tables.gpu import merging
from paddle_lite.tables.gpu.kernel import GpuKernel
from paddle_lite.tables.memory import SMALLER_TABLE

_LARGE_BYTES, _BYTES_PER_COPY = 1 << 20, 1 << 24
_TOOLKIT = "install the CUDA Toolkit, or pip install 'cupy-cuda13x[ctk]' (cupy-cuda12x for CUDA 12)"


def _pieces(array: Array) -> Iterator[slice]:
    """Ranges of its rows. CuPy copies through a second array on the GPU, which these keep small."""
    count = max(1, _BYTES_PER_COPY * len(array) // max(array.nbytes, 1))
    return (slice(first, first + count) for first in range(0, len(array), count))


class GpuPages:
    """`Pages` on a GPU."""

    def __init__(self, gpu: "CudaDevice", size: int, parameter: str) -> None:
        self._gpu = gpu
        problem = f"parameter {parameter!r} needs {format_bytes(size)} with its optimizer state"
        # In CuPy's pool, any small array could keep the whole block of an outgrown table in use.
        is_pooled = size < _LARGE_BYTES
        gpu.free_memory(size)
        with (
            gpu.active(problem, SMALLER_TABLE),
            nullcontext() if is_pooled else gpu.xp.cuda.using_allocator(None),
        ):
            self.bytes: Array = gpu.xp.zeros(size, np.uint8)

    def plan_move(self, larger: "GpuPages", size: int) -> list[Change]:
        return [partial(self._gpu.assign, larger.bytes[:size], self.bytes[:size])]


class CudaDevice(TableDevice):
    """Work is queued on CuPy's current stream."""

    def __init__(self, xp: Any, index: int) -> None:
        self.xp, self.index, self.name = xp, index, f"cuda:{index}"
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="paddle-lite GPU")

    @contextmanager
    def active(self, problem: str = "", remedy: str = "use a smaller batch or model") -> Iterator[None]:
        with self.xp.cuda.Device(self.index) as device:
            try:
                yield
            except (MemoryError, self.xp.cuda.runtime.CUDARuntimeError) as error:
                # They come from CuPy's pool, from Thrust's sort, and from memory outside the pool.
                if not any(sign in repr(error) for sign in ("OutOfMemory", "bad_alloc", "MemoryAllocation")):
                    raise
                free, total = map(format_bytes, device.mem_info)
                raise ResourceError(
                    f"{self.name} is out of memory, with {free} of {total} free: "
                    f"{problem or str(error).rstrip('.')}; {remedy}"
                ) from None

    def launch(self, kernel: Callable[..., None], threads: int, *arguments: Any) -> None:
        """Queues kernel(thread, *arguments) for each thread. Scalars must be NumPy's, and arrays are flat."""
        if threads:
            launching.launch(self.index, kernel, threads, arguments)

    @property
    def blas_handle(self) -> int:
        """This thread's. Tables need no cuBLAS, so only this looks for it."""
        with self.active():
            try:
                return int(self.xp.cuda.device.get_cublas_handle())
            except (ImportError, RuntimeError) as error:
                if isinstance(error, RuntimeError) and "NotFound" not in type(error).__name__:
                    raise ResourceError(f"cuBLAS cannot start on {self.name} ({error})") from None
                raise ResourceError(
                    f"CuPy cannot find cuBLAS, which multiplies matrices; {_TOOLKIT}"
                ) from None

    def memory_limit(self) -> int:
        with self.xp.cuda.Device(self.index) as device:
            return int(device.mem_info[1])

    def free_memory(self, enough: int) -> int:
        """Emptying CuPy's pool waits for the GPU, so it is done only if there would not be `enough`."""
        with self.xp.cuda.Device(self.index) as device:
            if device.mem_info[0] < enough:
                self.xp.get_default_memory_pool().free_all_blocks()
            return int(device.mem_info[0])

    def wait(self) -> None:
        with self.active():
            self.xp.cuda.get_current_stream().synchronize()

    def uninterrupted(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """A GPU's changes are launched by Python code, so they go to a thread that gets no signals."""
        with self.active():
            stream = self.xp.cuda.get_current_stream()

        def on_stream() -> Result:
            with self.active(), stream:
                return work(*arguments)

        outcome = self._worker.submit(on_stream)
        try:
            return outcome.result()
        finally:
            outcome.exception()  # after Ctrl-C, waits for the work to end

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        with self.active():
            array: Array = self.xp.empty(shape, dtype)
        return array

    def upload(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        with self.active():
            here: Array = self.xp.asarray(self._safe_to_queue(array), dtype, order="C")
        return here

    def _safe_to_queue(self, array: Array) -> Array:
        """CuPy reads pinned memory after it has returned, by when its owner may have changed it."""
        if (
            isinstance(array, np.ndarray)
            and self.xp.cuda.runtime.pointerGetAttributes(array.ctypes.data).type
        ):
            return array.copy()
        return array

    def private_indices(self, array: Array) -> Indices:
        """The GPU works in order, so it needs no copy."""
        return self.upload(array, np.int64)

    def all_below(self, ids: Indices, limit: int) -> bool:
        with self.active():
            return not len(ids) or int(ids.view(np.uint64).max()) < limit  # negative numbers become huge ones

    def rises_to(self, offsets: Indices, count: int) -> bool:
        if not len(offsets):
            return False
        with self.active():  # one condition, because each makes the host wait
            return bool((offsets[0] == 0) & (offsets[-1] == count) & (offsets[1:] >= offsets[:-1]).all())

    def all_finite(self, values: Floats, threads: int) -> bool:
        with self.active():  # no sum of finite float32 values overflows float64
            return math.isfinite(float(values.sum(dtype=np.float64)))

    def view(self, tensor: Any) -> Array:
        with self.active():
            array: Array = tensor if isinstance(tensor, self.xp.ndarray) else self.xp.from_dlpack(tensor)
        return array

    def download(self, array: Array) -> Array:
        with self.active():
            if isinstance(array, self.xp.ndarray) and not array.flags.c_contiguous:
                on_host = np.empty(array.shape, array.dtype)
                for piece in _pieces(array):
                    on_host[piece] = self.xp.asnumpy(array[piece])
                return on_host
            whole: Array = self.xp.asnumpy(array)
        return whole

    def assign(self, target: Array, values: Array) -> None:
        with self.active():
            for piece in _pieces(target):
                target[piece] = self.xp.asarray(self._safe_to_queue(values[piece]))

    def pages(self, size: int, parameter: str, is_final: bool = False) -> GpuPages:
        return GpuPages(self, size, parameter)

    def table_kernel(
        self, host: Kernel, layout: Mapping[str, int], idle: IdleSteps, rounding_key: int
    ) -> GpuKernel:
        return GpuKernel(self, host, layout, idle, rounding_key)

    def plan(
        self, bags: Bags, d_pooled: Floats, height: int, threads: int
    ) -> tuple[merging.Runs, merging.Addends]:
        with self.active():
            runs = merging.sort_bags(self, bags, height)
            return runs, merging.with_pieces(self, runs, d_pooled)

    def merge(self, rows: Indices, values: Floats, threads: int) -> tuple[Indices, Floats]:
        with self.active():
            return merging.merge(self, rows, values)

    def scatter(self, rows: Indices, values: Floats, target: Floats, operation: str, threads: int) -> None:
        with self.active():
            merging.scatter(self, rows, values, target, operation)


@cache
def open_gpu(index: int) -> CudaDevice:
    """Returns the one object for that GPU, or says which of CuPy, the driver and the compiler is missing."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else "is installed but cannot be imported"
        raise ResourceError(
            f"a GPU needs CuPy, which {cause}; pip install 'cupy-cuda13x[ctk]' (cupy-cuda12x for CUDA 12)"
        ) from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise ResourceError(f"no NVIDIA GPU with a working driver was found ({error})") from None
    if index >= count:
        raise ResourceError(f"there is no GPU {index}: {count} can be seen, numbered from 0")
    try:
        cupy.cuda.nvrtc.getVersion()
    except RuntimeError as error:
        raise ResourceError(f"CuPy cannot find NVRTC, which compiles its kernels; {_TOOLKIT}") from error
    return CudaDevice(cupy, index)
