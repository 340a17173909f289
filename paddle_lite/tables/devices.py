"""Where a table's rows lie, and whose loops work on them."""

import re
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from paddle_lite import machine
from paddle_lite._kernels import tables as kernels
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import ConfigError, ResourceError
from paddle_lite.optim.idle import IdleSteps
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.memory import Pages

Result = TypeVar("Result")

_DLPACK_CUDA = (2, 13)  # a GPU's own memory, and managed memory


class TableDevice:
    """Holds arrays and runs the loops of tables. This class is the host, and `CudaDevice` is a GPU."""

    name = "cpu"
    xp: Any = np  # the array module

    def active(self) -> AbstractContextManager[None]:
        """Surrounds any use of `xp`, or of its arrays' operators."""
        return nullcontext()

    def memory_limit(self) -> int:
        return machine.memory_limit()

    def free_memory(self, enough: int) -> int:
        """What a new table may take. The host's pages cost nothing until they are written."""
        return sys.maxsize

    def private_indices(self, array: Array) -> Indices:
        """An array that nothing can change between its check and its use."""
        return array.astype(np.int64)

    def wait(self) -> None:
        """Returns once all queued work is done."""

    def uninterrupted(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Calls `work` so that no signal can split a `commit` in it. The host's changes need no help."""
        return work(*arguments)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        return np.empty(shape, dtype)

    def view(self, tensor: Any) -> Array:
        """What already lies on this device, as an array, with no copy."""
        only_dlpack = hasattr(tensor, "__dlpack__") and not hasattr(tensor, "__array__")
        return np.from_dlpack(tensor) if only_dlpack else np.asarray(tensor)

    def upload(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        """A contiguous array on this device: the same one, if it is that already."""
        here = np.asarray(array, dtype, order="C")
        return here if here.flags.aligned else here.copy()

    def download(self, array: Array) -> Array:
        return array

    def assign(self, target: Array, values: Array) -> None:
        """`values` may be on the host."""
        target[...] = values

    def all_below(self, ids: Indices, limit: int) -> bool:
        """Whether every id is at least 0 and below `limit`."""
        return kernels.all_below(ids, limit)

    def rises_to(self, offsets: Indices, count: int) -> bool:
        """Whether the offsets go from 0 to `count` without falling."""
        return kernels.rises_to(offsets, count)

    def all_finite(self, values: Floats, threads: int) -> bool:
        return kernels.all_finite(values.ravel(), threads)

    def pages(self, size: int, parameter: str, is_final: bool = False) -> Any:
        """Zeroed memory for a table. Unless it `is_final`, the table may move on to a larger one."""
        return Pages(size, parameter, is_final)

    def table_kernel(
        self, host: kernels.Kernel, layout: Mapping[str, int], idle: IdleSteps, rounding_key: int
    ) -> Any:
        return host

    def plan(self, bags: Bags, d_pooled: Floats, height: int, threads: int) -> Any:
        """What the table kernel's `update` takes."""
        return bags.plan(d_pooled.shape[1], threads, d_pooled)

    def merge(self, rows: Indices, values: Floats, threads: int) -> tuple[Indices, Floats]:
        plan = Bags(rows).plan(values.shape[1], threads)
        distinct = np.empty(plan.distinct, np.int64)
        plan.write_rows(distinct)
        order = np.argsort(distinct)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        merged = np.empty((len(order), values.shape[1]), np.float32)
        kernels.merge(plan, values, places, merged)
        return distinct[order], merged

    def scatter(self, rows: Indices, values: Floats, target: Floats, operation: str, threads: int) -> None:
        kernels.scatter(Bags(rows).plan(values.shape[1], threads), values, target, operation)


HOST = TableDevice()


def open_device(name: str) -> TableDevice:
    """The device called "cpu", "cuda" or "cuda:N". CuPy is imported only for a GPU."""
    if name == "cpu":
        return HOST
    if not (isinstance(name, str) and (match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name))):
        raise ConfigError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}")
    from paddle_lite.tables.gpu.device import open_gpu

    return open_gpu(int(match[1] or 0))


def count_gpus() -> int:
    """Those that this process can use. If there is none, `open_device` says why."""
    count = 0
    with suppress(ResourceError):
        while open_device(f"cuda:{count}"):
            count += 1
    return count


def device_of(*tensors: Any) -> TableDevice:
    """The GPU of the first one that lies on a GPU, or else the host."""
    for tensor in tensors:
        if type(tensor) is not np.ndarray and hasattr(tensor, "__dlpack_device__"):
            kind, index = tensor.__dlpack_device__()
            if kind in _DLPACK_CUDA:
                return open_device(f"cuda:{index}")
    return HOST


def on_host(array: Array) -> Array:
    """Downloads an array from a GPU, or returns the same one if it is on the host."""
    return device_of(array).download(array)


def bags_on_host(bags: Bags) -> Bags:
    """The same bags, with any array that lay on a GPU downloaded."""
    offsets, weights, counts = (
        None if each is None else on_host(each) for each in (bags.offsets, bags.weights, bags.counts)
    )
    return Bags(on_host(bags.ids), offsets, weights, counts)
