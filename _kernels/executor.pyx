"""Replays a recorded step for many batches, in one parallel region and without the GIL.

Each thread has a queue of tasks, which keeps the same data in its cache from step to step. A thread that runs out
takes from the others' queues, so none waits for one that has lost its core to another process. Threads also
stand aside, between two tasks, for as long as readers need their cores.
"""

import numpy as np

from cython.parallel cimport parallel, threadid
from libc.stdint cimport int64_t, uint64_t, uint8_t
from numpy cimport NPY_INT64, NPY_UINT8

from common.arrays cimport data_of
from common.calls cimport MOST_OPERANDS, MOST_THREADS, Call, Operation
from common.intrinsics cimport flush_denormals, line_start, set_float_mode
from common.waiting cimport (
    Tally, add_to_tally, atomic_add, atomic_claim, atomic_read, close_tally, open_tally, sleep_on_tally, watch_tally,
)
from dense.matrices cimport Matrix

cdef enum:
    # In nanoseconds: how long a task is left to its own thread, and how long a thread spins before it sleeps.
    OWNERS_LEAD = 1000
    PATIENCE = 50000
    NAP = 300000  # how long one that stands aside sleeps before it looks again
    LONGEST_SLEEP = 100000000

MOST_TEAM = MOST_THREADS


cdef struct Entry:
    Operation operation
    Call call
    int operand_count
    int feeds[MOST_OPERANDS]  # an operand's place among the feeds, or -1 if its memory stays where it is
    Py_ssize_t advances[MOST_OPERANDS]  # bytes from one batch of a feed to the next
    Py_ssize_t rows_per_sample[MOST_OPERANDS]  # 0 for an operand that is not narrowed to a task's samples


cdef struct Task:
    # As in tape.py.
    int64_t first, stop, index, count, first_sample, stop_sample, waits_for


cdef struct Queue:
    int64_t taken  # since the start of the replay
    const Task* tasks
    int64_t length
    uint8_t padding[104]  # keeps the counters of two queues out of one cache line


cdef struct Replay:
    const Entry* entries
    Queue* queues
    int queue_count
    int64_t task_count, batches
    const size_t* feeds
    uint8_t* scratch
    Py_ssize_t scratch_size
    int64_t done  # the batches, until a task fails; then the number of its batch
    Tally* finished  # the tasks since the start of the replay
    Tally* ended  # the threads that have seen the end
    const int64_t* idle_cores  # null for a lone thread


cdef inline bint run_task(const Replay* replay, const Task* task, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Entry* entry
    cdef Matrix* operand
    cdef Call call
    cdef Py_ssize_t place
    cdef int i
    for place in range(task.first, task.stop):
        entry = replay.entries + place
        call = entry.call
        call.batch, call.scratch = batch, replay.scratch + thread * replay.scratch_size
        call.index, call.count = task.index, task.count
        call.first_sample, call.stop_sample = task.first_sample, task.stop_sample
        for i in range(entry.operand_count):
            operand = &call.operands[i]
            if entry.feeds[i] >= 0:
                operand.first = <float*>(<size_t>operand.first + replay.feeds[entry.feeds[i]] + batch * entry.advances[i])
            if entry.rows_per_sample[i]:
                operand.first += task.first_sample * entry.rows_per_sample[i] * operand.row_step
                operand.rows = (task.stop_sample - task.first_sample) * entry.rows_per_sample[i]
        if not entry.operation(&call):
            return False
    return True


cdef int64_t run_ready_tasks(Replay* replay, Queue* queue, int64_t finished, int thread) noexcept nogil:
    """Runs those of the queue's tasks that wait for no more than the `finished` ones, and returns their count."""
    cdef int64_t taken, batch, count = 0
    cdef const Task* task
    while queue.length:
        taken = atomic_read(&queue.taken)
        batch, task = taken // queue.length, queue.tasks + taken % queue.length
        if batch >= atomic_read(&replay.done) or batch * replay.task_count + task.waits_for > finished:
            break
        if atomic_claim(&queue.taken, taken):
            count += 1
            if not run_task(replay, task, batch, thread):
                atomic_add(&replay.done, batch - replay.batches)
    return count


cdef void take_steps(Replay* replay, int thread) noexcept nogil:
    cdef int64_t count, finished
    cdef uint64_t mode = flush_denormals()
    cdef int other
    while True:
        finished = atomic_read(&replay.finished.value)
        if finished >= atomic_read(&replay.done) * replay.task_count:
            break
        if thread and thread >= atomic_read(replay.idle_cores):
            sleep_on_tally(replay.ended, 0, NAP)
            continue
        count = run_ready_tasks(replay, &replay.queues[thread], finished, thread)
        if not count and not (replay.idle_cores and watch_tally(replay.finished, finished, OWNERS_LEAD)):
            for other in range(thread + 1, thread + replay.queue_count):
                count += run_ready_tasks(replay, &replay.queues[other % replay.queue_count], finished, thread)
            if not count and not watch_tally(replay.finished, finished, PATIENCE):
                sleep_on_tally(replay.finished, finished, LONGEST_SLEEP)
        if count:
            add_to_tally(replay.finished, count)
    add_to_tally(replay.ended, 1)
    set_float_mode(mode)


cdef class Tape:
    """A step's operations, and each thread's tasks. The caller keeps all the memory that they name alive.

    Only one task of a step may be able to fail.
    """

    cdef object entries, scratch
    cdef list queues
    cdef Py_ssize_t scratch_size

    def __init__(self, operations, queues, Py_ssize_t batch_size, Py_ssize_t scratch_size):
        if len(queues) > MOST_THREADS:
            raise ValueError(f"a step takes at most {MOST_THREADS} threads")
        self.queues = [np.array(tasks, np.int64).reshape(-1, sizeof(Task) // 8) for tasks in queues]
        self.scratch_size = (scratch_size + 63) // 64 * 64
        self.scratch = np.empty(len(queues) * self.scratch_size + 64, np.uint8)
        self.entries = np.zeros(len(operations) * sizeof(Entry), np.uint8)
        cdef Entry* entry = <Entry*>data_of(self.entries, NPY_UINT8, 1)
        cdef int i
        for each in operations:
            entry.operation, entry.operand_count = <Operation><size_t>each.function, len(each.operands)
            entry.call.state, entry.call.number, entry.call.value = <void*><size_t>each.state, each.number, each.value
            entry.call.batch_size = batch_size
            if entry.operand_count > MOST_OPERANDS:
                raise ValueError(f"an operation takes at most {MOST_OPERANDS} operands")
            for i, operand in enumerate(each.operands):
                entry.call.operands[i] = Matrix(<float*><size_t>operand.address, operand.rows, operand.columns,
                                                operand.row_step, operand.column_step)
                entry.feeds[i], entry.advances[i] = operand.feed, operand.advance
                entry.rows_per_sample[i] = operand.rows_per_sample
            entry += 1

    def replay(self, const size_t[::1] feeds, Py_ssize_t batches, int threads=1, idle_cores=None):
        """`feeds` holds the address of each feed's first batch. Returns how many steps were completed.

        Several threads need `idle_cores`, an int64 that others may change. No more than that many work at a time.
        """
        cdef Queue queues[MOST_THREADS]
        cdef Tally finished, ended
        cdef const int64_t[::1] cores
        cdef Replay replay = Replay(
            <Entry*>data_of(self.entries, NPY_UINT8, 1), &queues[0], len(self.queues), 0, batches, &feeds[0],
            <uint8_t*>line_start(data_of(self.scratch, NPY_UINT8, 1)), self.scratch_size, batches, &finished, &ended, NULL,
        )
        cdef int i
        for i, tasks in enumerate(self.queues):
            queues[i].taken, queues[i].tasks, queues[i].length = 0, <Task*>data_of(tasks, NPY_INT64, 2), len(tasks)
            replay.task_count += queues[i].length
        threads = min(threads, replay.queue_count)
        if threads > 1:
            cores = idle_cores
            replay.idle_cores = &cores[0]
        open_tally(&finished)
        open_tally(&ended)
        if threads == 1:
            with nogil:
                take_steps(&replay, 0)
        else:
            with nogil, parallel(num_threads=threads):
                take_steps(&replay, threadid())
        close_tally(&finished)
        close_tally(&ended)
        return replay.done
