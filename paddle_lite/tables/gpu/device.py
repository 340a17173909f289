"""One NVIDIA GPU, through CuPy."""

import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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


class GpuPages:
    """`Pages` on a GPU."""

    def __init__(self, gpu: "CudaDevice", size: int, parameter: str) -> None:
        self._gpu = gpu
        problem = f"parameter {parameter!r} needs {format_bytes(size)} with its optimizer state"
        with gpu.active(problem, SMALLER_TABLE):
            self.bytes: Array = gpu.xp.zeros(size + -size % 8, np.uint8)  # kernels also view it as float64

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
            except self.xp.cuda.memory.OutOfMemoryError as error:
                free, total = map(format_bytes, device.mem_info)
                raise ResourceError(
                    f"{self.name} is out of memory, with {free} of {total} free: "
                    f"{problem or str(error).rstrip('.')}; {remedy}"
                ) from None

    def launch(self, kernel: Callable[..., None], threads: int, *arguments: Any) -> None:
        """Queues kernel(thread, *arguments) for each thread. Scalars must be NumPy's, and arrays are flat."""
        if threads:
            launching.launch(self.index, kernel, threads, arguments)

    def memory_limit(self) -> int:
        with self.xp.cuda.Device(self.index) as device:
            return int(device.mem_info[1])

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
            here: Array = self.xp.asarray(array, dtype, order="C")
        return here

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
            on_host: Array = self.xp.asnumpy(array)
        return on_host

    def assign(self, target: Array, values: Array) -> None:
        with self.active():
            target[...] = self.xp.asarray(values)

    def pages(self, size: int, parameter: str) -> GpuPages:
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
            f"a GPU needs CuPy, which {cause}; pip install cupy-cuda13x, or cupy-cuda12x for CUDA 12"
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
        raise ResourceError(
            "CuPy cannot find NVRTC, which compiles its kernels; install the CUDA Toolkit"
        ) from error
    return CudaDevice(cupy, index)
