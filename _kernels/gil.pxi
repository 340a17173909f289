# Getting the GIL back from another thread can take longer than a brief piece of work, so that keeps it.

cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)

cdef enum:
    BRIEF = 32768  # elements, at about a nanosecond each


cdef inline PyThreadState* release_gil_for(Py_ssize_t elements) noexcept:
    """What follows, up to `reclaim_gil`, must be fit for a `nogil` block."""
    return PyEval_SaveThread() if elements >= BRIEF else NULL


cdef inline void reclaim_gil(PyThreadState* state) noexcept nogil:
    if state:
        PyEval_RestoreThread(state)
