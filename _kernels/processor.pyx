"""What this processor and this build can do."""

include "intrinsics.pxi"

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
    """The names of the kernel builds that run here, the fastest last."""
    return ["baseline"] + ["avx2"] * bool(runs_avx2()) + ["avx512"] * bool(runs_avx512())


def thread_limit():
    """The most threads that a loop can have: 1 in a build without OpenMP."""
    return omp_get_thread_limit()
