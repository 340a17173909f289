"""Finds the BLAS that the kernels call."""

import ctypes
import os
from importlib import import_module
from typing import Any


def _bundled(function: str) -> Any:
    """A function of the OpenBLAS in NumPy's wheels, or None in another build."""
    return getattr(ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__), function, None)


def started_with_one_thread() -> bool:
    """Whether OPENBLAS_NUM_THREADS=1 took effect on the BLAS that the kernels and NumPy call."""
    count = _bundled("scipy_openblas_get_num_threads64_")
    return os.environ.get("OPENBLAS_NUM_THREADS") == "1" and bool(count) and count() == 1


def sgemm_address() -> int:
    """That of NumPy's wheels, which is loaded already and measures 10 to 30% faster; or else SciPy's."""
    if bundled := _bundled("scipy_sgemm_64_"):
        return ctypes.cast(bundled, ctypes.c_void_p).value or 0
    return scipy_sgemm_address()


def scipy_sgemm_address() -> int:
    from scipy import LowLevelCallable

    exported = LowLevelCallable.from_cython(import_module("scipy.linalg.cython_blas"), "sgemm")
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_in = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))
    return int(pointer_in(exported.function, exported.signature.encode()))
