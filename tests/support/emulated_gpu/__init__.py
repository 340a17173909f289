"""The real CuPy on a machine with no GPU. docs/contributing/gpu.md says what that does and does not show.

CuPy reaches CUDA through the tables of function pointers that NVIDIA's Cython bindings export. We point those
at runtime.cpp before CuPy reads them, and compile its kernels with g++.
"""

import ctypes
import gc
import importlib
import os
import sys
from contextlib import contextmanager
from functools import cache, partial
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

STARTUP = Path(__file__).parent / "startup"  # on PYTHONPATH, it gives another process the emulator

_BINDINGS = ("cuda.bindings.cyruntime", "cuda.bindings.cydriver", "nvmath.bindings.cycublas")
_NOTHING_TO_DO = (
    *("cudaGetLastError", "cudaStreamDestroy", "cuCtxSetCurrent", "cuModuleUnload"),
    *("cublasDestroy", "cublasSetMathMode", "cublasSetPointerMode"),
)
_NOT_SUPPORTED = 801
_refusals = []  # This keeps the callbacks alive.


class Counts(NamedTuple):
    launches: int  # kernels, matrix products and memsets
    sorts: int
    waits: int  # for work that had yet to run; a sort waits too
    copies: int

    def __sub__(self, earlier):
        return Counts(*(now - then for now, then in zip(self, earlier, strict=True)))


@cache
def has_real_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def is_in_use():
    return os.environ.get("PADDLE_LITE_EMULATE_GPU") == "1" or not has_real_gpu()


def install():
    """Unless there is a real GPU, starts the emulator when CuPy is imported, which most tests never do."""
    sys.meta_path.insert(0, _CupyFinder())


class _CupyFinder:
    def find_spec(self, name, path, target=None):
        if name != "cupy" or not is_in_use() or not (spec := PathFinder.find_spec(name, path)):
            return None
        spec.loader.exec_module = partial(_import_cupy, spec.loader.exec_module)
        return spec


@cache
def _runtime():
    from support.emulated_gpu import build

    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)  # Kernels are linked to nothing, which is quicker.
    library = ctypes.CDLL(build.runtime_library(), ctypes.RTLD_GLOBAL)
    library.counts_of.restype = ctypes.POINTER(ctypes.c_long * len(Counts._fields))
    library.bytes_in_use.restype = library.exchange_total_bytes.restype = ctypes.c_size_t
    return library


def _import_cupy(execute, cupy):
    from cuda import pathfinder

    set_pointer = ctypes.pythonapi.PyCapsule_SetPointer
    for bindings in _BINDINGS:
        for name, capsule in importlib.import_module(bindings).__pyx_capi__.items():
            if name.startswith("cu"):
                set_pointer(ctypes.py_object(capsule), _stand_in(name))
    load = pathfinder.load_nvidia_dynamic_lib
    pathfinder.load_nvidia_dynamic_lib = lambda name: None if name.startswith("cublas") else load(name)
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB comes compiled for GPUs, as Thrust does.
    execute(cupy)

    from cupy.cuda import compiler, nvrtc, thrust

    compiler._compile_module_with_cache, thrust.argsort = _compile, _argsort
    nvrtc.getVersion = lambda: (13, 0)  # g++ takes its place, so it need not be installed.


def _stand_in(name):
    def refuse():
        print(f"emulated GPU: runtime.cpp lacks {name}", file=sys.stderr)
        return _NOT_SUPPORTED

    if function := getattr(_runtime(), "succeed" if name in _NOTHING_TO_DO else name, None):
        return function
    _refusals.append(ctypes.CFUNCTYPE(ctypes.c_int)(refuse))
    return _refusals[-1]


def _compile(source, *options, **more_options):
    from cupy.cuda.function import Module

    from support.emulated_gpu import build

    module = Module()
    module.load(bytes(build.kernel_library(source)))
    return module


def _argsort(dtype, order, values, row_keys, shape, descending):
    """Thrust's sort is stable, runs along the last axis, and waits for its stream."""
    import cupy
    import numpy as np

    def array_at(address, dtype):
        memory = ctypes.c_char * (int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return np.frombuffer(memory.from_address(address), dtype).reshape(shape)

    assert not descending
    _runtime().count_sort()
    cupy.cuda.get_current_stream().synchronize()
    array_at(order, np.int64)[...] = np.argsort(array_at(values, dtype), kind="stable")


def counts(this_thread=True):
    """What this thread, or else the process, has asked of the GPU so far."""
    return Counts(*_runtime().counts_of(this_thread).contents)


def bytes_in_use():
    """By arrays that are still alive."""
    import cupy

    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    return _runtime().bytes_in_use()


@contextmanager
def free_memory(size):
    """Leaves the GPU that many bytes beside what is in use."""
    before = _runtime().exchange_total_bytes(ctypes.c_size_t(bytes_in_use() + size))
    try:
        yield
    finally:
        _runtime().exchange_total_bytes(ctypes.c_size_t(before))


@contextmanager
def idle():
    """The GPU drops its work, and downloads are zeros, so only the host's side takes time."""
    _runtime().cudaDeviceSynchronize()
    _runtime().set_idle(True)
    try:
        yield
    finally:
        _runtime().set_idle(False)
