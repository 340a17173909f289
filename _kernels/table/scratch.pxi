# Working memory that a Python thread keeps from call to call.

import threading

import numpy as np

from libc.stdint cimport uint8_t

from common.intrinsics cimport line_start

cdef object scratches = threading.local()  # all tables share one, which keeps it in the cache


cdef uint8_t* address_of(uint8_t[::1] buffer):
    return &buffer[0]


cdef class Scratch:
    cdef object buffer
    cdef uint8_t* start
    cdef Py_ssize_t size

    def __cinit__(self, Py_ssize_t size):
        self.buffer, self.size = np.empty(size + 64, np.uint8), size
        self.start = <uint8_t*>line_start(address_of(self.buffer))


cdef uint8_t* scratch_memory(Py_ssize_t size) except NULL:
    cdef Scratch scratch = getattr(scratches, "scratch", None)
    if scratch is None or scratch.size < size:
        scratch = scratches.scratch = Scratch(size)
    return scratch.start
