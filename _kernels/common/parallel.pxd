# Splitting a task over threads, and releasing the GIL for it.

from cython.parallel cimport prange
from libc.stdint cimport uint64_t

from common.intrinsics cimport flush_denormals, set_float_mode

cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)

# Does part `index` of `count`. Parts must not write to the same memory.
ctypedef void (*PartFunction)(const void* task, int index, int count) noexcept nogil

cdef enum:
    # Below about this many elements for each thread, waking it costs more than it saves.
    ELEMENTS_PER_THREAD = 49152
    ELEMENTS_PER_ROW = 24  # what finding a row costs, in elements
    # Getting the GIL back from another thread can take longer than brief work does, so brief work keeps it.
    BRIEF = 32768  # elements, at about a nanosecond each


cdef inline PyThreadState* release_gil_for(Py_ssize_t elements) noexcept:
    """What follows, up to `reclaim_gil`, must be fit for a `nogil` block."""
    return PyEval_SaveThread() if elements >= BRIEF else NULL


cdef inline void reclaim_gil(PyThreadState* state) noexcept nogil:
    if state:
        PyEval_RestoreThread(state)


cdef inline int team_for(Py_ssize_t elements, int threads) noexcept nogil:
    return max(1, min(threads, elements // ELEMENTS_PER_THREAD))


cdef inline int useful_threads(Py_ssize_t rows, Py_ssize_t width, int threads) noexcept nogil:
    """For a table's rows, which must also move between the cores' caches."""
    return team_for(rows * (width + ELEMENTS_PER_ROW) // 3, threads)


cdef inline void run_part(PartFunction function, const void* task, int index, int count) noexcept nogil:
    cdef uint64_t mode = flush_denormals()
    function(task, index, count)
    set_float_mode(mode)


cdef inline void run_parts(PartFunction function, const void* task, int count) noexcept:
    cdef int index
    with nogil:
        if count == 1:
            run_part(function, task, 0, 1)
        else:
            for index in prange(count, num_threads=count, schedule="static"):
                run_part(function, task, index, count)


cdef inline void run_sized(PartFunction function, const void* task, int count, Py_ssize_t elements) noexcept:
    if count == 1 and elements < BRIEF:
        run_part(function, task, 0, 1)
    else:
        run_parts(function, task, count)


cdef inline Py_ssize_t share_start(Py_ssize_t total, Py_ssize_t index, Py_ssize_t count) noexcept nogil:
    return total * index // count


cdef inline Py_ssize_t ceil_divide(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b if a > 0 else 0
