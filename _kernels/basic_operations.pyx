"""The executor's operations that need no kernel of ours: copies, sums, and NumPy's own element-wise loops."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from common.calls cimport Call
from dense.matrices cimport Matrix
from dense.norms cimport scale_to, with_squares

cnp.import_array()


def address_of(cnp.ndarray array not None):
    """`array.ctypes.data`, in a twentieth of the time."""
    return <size_t>cnp.PyArray_DATA(array)


def call_each(list functions not None):
    """Runs no bytecode between the calls, and so no signal handler."""
    for function in functions:
        function()


def numpy_loop(cnp.ufunc function):
    """The address and the data of the float32 loop that NumPy itself runs for that function, or None."""
    cdef int i, j
    for i in range(function.ntypes):
        if all([function.types[i * function.nargs + j] == cnp.NPY_FLOAT for j in range(function.nargs)]):
            if function.functions[i] != NULL:
                return <size_t>function.functions[i], <size_t>function.data[i] if function.data != NULL else 0
    return None


ctypedef void (*NumpyLoop)(char** places, const cnp.npy_intp* length, const cnp.npy_intp* steps, void* data) noexcept nogil


cdef inline bint call_numpy(const Call* call, int count) noexcept nogil:
    """The last operand is the result. All have its shape, with a step of 0 where they are broadcast."""
    cdef const Matrix* operands = &call.operands[0]
    cdef cnp.npy_intp rows = operands[count - 1].rows, length = operands[count - 1].columns, row
    cdef cnp.npy_intp steps[3]
    cdef char* places[3]
    cdef bint is_one_run = True
    cdef int i
    for i in range(count):
        steps[i] = 4 * (operands[i].row_step if length == 1 else operands[i].column_step)
        is_one_run &= 4 * operands[i].row_step == length * steps[i]
    if is_one_run:
        rows, length = 1, rows * length
    for row in range(rows):
        for i in range(count):
            places[i] = <char*>(operands[i].first + row * operands[i].row_step)
        (<NumpyLoop>call.state)(places, &length, steps, <void*>call.number)
    return True


cdef bint unary(const Call* call) noexcept nogil:
    return call_numpy(call, 2)


cdef bint binary(const Call* call) noexcept nogil:
    return call_numpy(call, 3)


cdef bint copy(const Call* call) noexcept nogil:
    cdef Matrix source = call.operands[0], target = call.operands[1]
    cdef Py_ssize_t row, j
    cdef bint has_runs = source.column_step == target.column_step == 1
    if has_runs and source.row_step == target.row_step == target.columns:
        memcpy(target.first, source.first, 4 * target.rows * target.columns)
    elif has_runs and target.columns % 4 == 0 and target.columns <= 64:  # A call would cost more than the copy.
        for row in range(target.rows):
            for j in range(target.columns // 4):
                memcpy(target.first + row * target.row_step + 4 * j, source.first + row * source.row_step + 4 * j, 16)
    else:
        for row in range(target.rows):
            for j in range(target.columns):
                target.first[row * target.row_step + j * target.column_step] = source.first[
                    row * source.row_step + j * source.column_step]
    return True


cdef inline float* chosen(const Call* call, Py_ssize_t row) noexcept nogil:
    """The element of the first operand's row that the second gives the flat position of."""
    cdef const Matrix* matrix = &call.operands[0]
    return matrix.first + row * matrix.row_step + (<const int64_t*>call.operands[1].first)[row] % matrix.columns


cdef bint take(const Call* call) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(call.operands[0].rows):
        call.operands[2].first[row] = chosen(call, row)[0]
    return True


cdef bint put(const Call* call) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(call.operands[0].rows):
        chosen(call, row)[0] = call.operands[2].first[row]
    return True


cdef bint precise_column_sums(const Call* call) noexcept nogil:
    """Adds the rows in their order, in doubles. Both operands are contiguous."""
    cdef Matrix values = call.operands[0]
    cdef double* totals = <double*>call.scratch
    cdef Py_ssize_t row, j
    memset(totals, 0, 8 * values.columns)
    for row in range(values.rows):
        for j in range(values.columns):
            totals[j] += values.first[row * values.row_step + j]
    for j in range(values.columns):
        call.operands[1].first[j] = <float>totals[j]
    return True


cdef bint add_cost(const Call* call) noexcept nogil:
    """Adds the first operand's values to a double, and fails unless that is finite."""
    cdef double* total = <double*>call.operands[1].first
    cdef double cost = total[0]
    cdef Py_ssize_t i
    for i in range(call.operands[0].rows * call.operands[0].columns):
        cost += call.operands[0].first[i]
    total[0] = cost
    return isfinite(cost)


def sum_of_squares(const float[:, ::1] values):
    cdef double total = 0
    if values.shape[0]:
        with nogil:
            total = with_squares(0, &values[0, 0], values.shape[0], values.shape[1])
    return total


def scale_within(double limit, double squares):
    return scale_to(limit, squares)


cdef bint add_squares(const Call* call) noexcept nogil:
    """Adds those of the first operand, which is contiguous, to a double."""
    cdef Matrix values = call.operands[0]
    (<double*>call.operands[1].first)[0] += with_squares(0, values.first, values.rows, values.columns)
    return True


cdef bint find_scale(const Call* call) noexcept nogil:
    call.operands[1].first[0] = scale_to(call.value, (<double*>call.operands[0].first)[0])
    return True


OPERATIONS = {
    "add_squares": <size_t>&add_squares, "find_scale": <size_t>&find_scale,
    "unary": <size_t>&unary, "binary": <size_t>&binary, "copy": <size_t>&copy, "take": <size_t>&take,
    "put": <size_t>&put, "add_cost": <size_t>&add_cost, "precise_column_sums": <size_t>&precise_column_sums,
}
