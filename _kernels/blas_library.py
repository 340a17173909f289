"""Finds the BLAS that the kernels call."""

import ctypes
from importlib import import_module


def sgemm_address() -> int:
    """That of NumPy's wheels, which is loaded already and measures 10 to 30% faster; or else SciPy's."""
    numpy_core = ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__)
    if bundled := getattr(numpy_core, "scipy_sgemm_64_", None):
        return ctypes.cast(bundled, ctypes.c_void_p).value or 0
    return scipy_sgemm_address()


def scipy_sgemm_address() -> int:
    from scipy import LowLevelCallable

    exported = LowLevelCallable.from_cython(import_module("scipy.linalg.cython_blas"), "sgemm")
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_in = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))
    return int(pointer_in(exported.function, exported.signature.encode()))
