# The memory of NumPy's arrays. A memoryview takes longer to get than a small step's loops take to run.
#
# This uses only NumPy's macros. Its functions would crash a module that has not called `import_array`.

cimport numpy as cnp


cdef inline bint is_plain(given, int dtype, int dimensions):
    """Whether it is an array of that type whose elements are aligned, contiguous and in this machine's byte order."""
    if not isinstance(given, cnp.ndarray):
        return False
    cdef int found = cnp.PyArray_TYPE(<cnp.ndarray>given)
    return (cnp.PyArray_NDIM(<cnp.ndarray>given) == dimensions and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>given)
            and (found == dtype or found == cnp.NPY_LONGLONG and dtype == cnp.NPY_INT64))


cdef inline void* data_of(array, int dtype, int dimensions) except NULL:
    if not is_plain(array, dtype, dimensions):
        raise ValueError("a kernel was given an array that is not contiguous, or has the wrong type or dimensions")
    return cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline Py_ssize_t length_of(array):
    """Of an array that `data_of` has taken."""
    return cnp.PyArray_DIM(<cnp.ndarray>array, 0)
