"""What this processor and this build can do."""

from common.intrinsics cimport runs_avx2, runs_avx512

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_thread_limit() 1
    #endif
    """
    int omp_get_thread_limit()


def instruction_sets():
    """The instruction sets that this processor runs, the fastest last."""
    runs = {"baseline": True, "avx2": runs_avx2(), "avx512": runs_avx512()}
    return [name for name in runs if runs[name]]


def thread_limit():
    """The most threads that a loop can have: 1 in a build without OpenMP."""
    return omp_get_thread_limit()
