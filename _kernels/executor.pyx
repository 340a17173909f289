"""Replays a recorded step for many batches, in one parallel region and without the GIL.

It also has the operations that need no kernel of ours: copies, and NumPy's own element-wise loops.
"""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport parallel, threadid
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from common.calls cimport MOST_OPERANDS, MOST_THREADS, Call, Operation
from common.intrinsics cimport flush_denormals, line_start, set_float_mode
from common.parallel cimport share_start
from dense.matrices cimport Matrix

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define meet() _Pragma("omp barrier")
    #else
    #define meet()
    #define omp_get_num_threads() 1
    #endif
    """
    void meet()
    int omp_get_num_threads()

# How threads share an operation: each takes its own samples, the operation divides its work, or one does it all.
cpdef enum Sharing:
    BY_SAMPLES, BY_PARTS, BY_ONE

MOST_TEAM = MOST_THREADS


cdef struct Entry:
    Operation operation
    Call call
    Sharing sharing
    int owner  # with BY_ONE, the thread, modulo their count
    bint ends_phase  # the threads then wait for each other
    int operand_count
    int feeds[MOST_OPERANDS]  # an operand's place among the feeds, or -1 if its memory stays where it is
    Py_ssize_t advances[MOST_OPERANDS]  # bytes from one batch of a feed to the next
    Py_ssize_t rows_per_sample[MOST_OPERANDS]  # 0 for an operand that is not narrowed to a thread's samples


cdef struct Replay:
    const Entry* entries
    Py_ssize_t entry_count, batches, batch_size, scratch_size
    const size_t* feeds
    uint8_t* scratch
    Py_ssize_t failed_phase  # counted through the whole replay, so that a later failure cannot be seen early
    Py_ssize_t done


cdef inline bint run_entry(const Replay* replay, const Entry* entry, Py_ssize_t batch, int thread,
                           int team) noexcept nogil:
    if entry.sharing == BY_ONE and team > 1 and entry.owner % team != thread:
        return True
    cdef Call call = entry.call
    cdef Matrix* operand
    cdef int i
    call.batch, call.scratch = batch, replay.scratch + thread * replay.scratch_size
    if entry.sharing == BY_PARTS:
        call.index, call.count = thread, team
    elif entry.sharing == BY_SAMPLES and team > 1:
        call.first_sample = share_start(replay.batch_size, thread, team)
        call.stop_sample = share_start(replay.batch_size, thread + 1, team)
        if call.first_sample == call.stop_sample:
            return True
    for i in range(entry.operand_count):
        operand = &call.operands[i]
        if entry.feeds[i] >= 0:
            operand.first = <float*>(<size_t>operand.first + replay.feeds[entry.feeds[i]] + batch * entry.advances[i])
        if entry.rows_per_sample[i]:
            operand.first += call.first_sample * entry.rows_per_sample[i] * operand.row_step
            operand.rows = (call.stop_sample - call.first_sample) * entry.rows_per_sample[i]
    return entry.operation(&call)


cdef void take_steps(Replay* replay, int thread, int team) noexcept nogil:
    cdef Py_ssize_t batch, i, phase = 0
    for batch in range(replay.batches):
        for i in range(replay.entry_count):
            if not run_entry(replay, &replay.entries[i], batch, thread, team):
                replay.failed_phase, replay.done = phase, batch
            if replay.entries[i].ends_phase:
                if team > 1:
                    meet()
                if replay.failed_phase <= phase:
                    return
                phase += 1


cdef void take_steps_quietly(Replay* replay, int thread, int team) noexcept nogil:
    cdef uint64_t mode = flush_denormals()
    take_steps(replay, thread, team)
    set_float_mode(mode)


cdef class Tape:
    """A step's operations in their order. The caller keeps all the memory that they name alive."""

    cdef object entries, scratch
    cdef Py_ssize_t count, batch_size, scratch_size

    def __init__(self, operations, Py_ssize_t batch_size, Py_ssize_t scratch_size):
        self.count, self.batch_size, self.scratch_size = len(operations), batch_size, (scratch_size + 63) // 64 * 64
        self.entries, self.scratch = np.zeros(self.count * sizeof(Entry), np.uint8), np.empty(0, np.uint8)
        cdef Entry* entry = <Entry*><size_t>self.entries.ctypes.data
        cdef int i
        for each in operations:
            entry.operation, entry.sharing = <Operation><size_t>each.function, each.sharing
            entry.owner, entry.ends_phase, entry.operand_count = each.owner, each.ends_phase, len(each.operands)
            entry.call.state, entry.call.number, entry.call.value = <void*><size_t>each.state, each.number, each.value
            entry.call.count, entry.call.stop_sample, entry.call.batch_size = 1, batch_size, batch_size
            if entry.operand_count > MOST_OPERANDS:
                raise ValueError(f"an operation takes at most {MOST_OPERANDS} operands")
            for i, operand in enumerate(each.operands):
                entry.call.operands[i] = Matrix(<float*><size_t>operand.address, operand.rows, operand.columns,
                                                operand.row_step, operand.column_step)
                entry.feeds[i], entry.advances[i] = operand.feed, operand.advance
                entry.rows_per_sample[i] = operand.rows_per_sample if entry.sharing == BY_SAMPLES else 0
            entry += 1

    def replay(self, const size_t[::1] feeds, Py_ssize_t batches, int threads):
        """`feeds` holds the address of each feed's first batch. Returns how many steps were completed."""
        if len(self.scratch) < threads * self.scratch_size + 64:
            self.scratch = np.empty(threads * self.scratch_size + 64, np.uint8)
        cdef Replay replay = Replay(
            <Entry*><size_t>self.entries.ctypes.data, self.count, batches, self.batch_size, self.scratch_size,
            &feeds[0], <uint8_t*>line_start(<void*><size_t>self.scratch.ctypes.data), batches * self.count, batches,
        )
        if threads == 1:
            with nogil:
                take_steps_quietly(&replay, 0, 1)
        else:
            with nogil, parallel(num_threads=threads):
                take_steps_quietly(&replay, threadid(), omp_get_num_threads())
        return replay.done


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


OPERATIONS = {
    "unary": <size_t>&unary, "binary": <size_t>&binary, "copy": <size_t>&copy, "take": <size_t>&take,
    "put": <size_t>&put, "add_cost": <size_t>&add_cost, "precise_column_sums": <size_t>&precise_column_sums,
}
