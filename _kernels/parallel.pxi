from cython.parallel cimport prange

# Does part `index` of `count`. Parts must not write to the same memory.
ctypedef void (*PartFunction)(const void* task, int index, int count) noexcept nogil

cdef enum:
    # Below about this many elements for each thread, waking it costs more than it saves.
    ELEMENTS_PER_THREAD = 65536
    ELEMENTS_PER_ROW = 24  # what finding a row costs, in elements


cdef int useful_threads(Py_ssize_t rows, Py_ssize_t width, int threads) noexcept nogil:
    return max(1, min(threads, rows * (width + ELEMENTS_PER_ROW) // ELEMENTS_PER_THREAD))


cdef void run_part(PartFunction function, const void* task, int index, int count) noexcept nogil:
    cdef uint64_t mode = flush_denormals()
    function(task, index, count)
    set_float_mode(mode)


cdef void run_parts(PartFunction function, const void* task, int count) noexcept:
    cdef int index
    with nogil:
        if count == 1:
            run_part(function, task, 0, 1)
        else:
            for index in prange(count, num_threads=count, schedule="static"):
                run_part(function, task, index, count)


cdef inline Py_ssize_t share_start(Py_ssize_t total, int index, int count) noexcept nogil:
    return total * index // count
