"""Tables: pooled lookup, and merging fused with the update."""

import mmap

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memmove, memset
from numpy cimport NPY_FLOAT32, PyArray_EMPTY, import_array, npy_intp

cimport common.inlining
from common.arrays cimport data_of, length_of
from common.bags cimport BagList, bag_list, without_plain_offsets
from common.intrinsics cimport flush_denormals, line_start, set_float_mode
from common.parallel cimport ELEMENTS_PER_ROW, PartFunction, run_parts, run_sized, team_for, useful_threads
from portable.averages cimport WindowStarts
from portable.idle_steps cimport Span, Step
from portable.optimizer cimport RowOffsets, Rule
from portable.random_numbers cimport subkey
from table.structs cimport BLOCK, Dynamics, History, Storage, Task, Update

include "portable/rules.pxi"
include "table/initial.pxi"
include "table/scratch.pxi"
include "table/bounds.pxi"
include "table/distinct.pxi"
include "table/plan.pxi"
include "table/catch_up.pxi"
include "table/rows.pxi"
include "table/narrow.pxi"
include "table/loops.pxi"

import_array()

RECORD_BYTES = sizeof(Span) + sizeof(Step)
HISTORY_BLOCK, REPLAYED_PER_CHECK = BLOCK, STEPS_PER_CHECK


cdef bint has_branch(Rule rule) noexcept nogil:
    cdef float w = 0, m = 0, a = 0, b = 0, g = 0
    return apply_rule(rule, Step(0, 0, 0, 0, 0, 0), &w, &m, &a, &b, &g, 0)


cdef Update next_update(const Storage* table, double rate, WindowStarts windows) noexcept nogil:
    cdef Update update
    update.number = table.dynamics.history.base + table.dynamics.history.now + 1
    update.step, update.windows = step_of(table.dynamics.settings, rate, update.number), windows
    update.rounding_key = subkey(table.rounding_key, 2 * update.number)
    return update


cdef void record_update(Storage* table, const Update* update, double rate) noexcept nogil:
    cdef Dynamics* d = &table.dynamics
    cdef uint64_t mode
    table.windows = update.windows
    if table.catches_up:
        mode = flush_denormals()
        record_step(&d.history, update.step, span_of(d.settings, update.step, rate))
        set_float_mode(mode)
    else:
        d.history.now += 1


cdef class Kernel:
    """The loops of one table, over memory that the caller owns.

    After `reserve`, the methods that change the table cannot fail, and they run no Python code.
    """

    cdef Storage table
    cdef object memory, keys, records  # keep the buffers alive

    def __init__(self, RowOffsets layout, coefficients, idle, Py_ssize_t period, uint64_t rounding_key, shard):
        cdef Dynamics* dynamics = &self.table.dynamics
        self.table.layout, self.table.rounding_key = layout, rounding_key
        self.table.shard, self.table.shard_count = shard.index, shard.count
        self.table.catches_up, self.table.weights_move = idle.changes_row, idle.moves_weights
        fields = coefficients._asdict() | idle._asdict() | {
            "kind": RuleKind.__members__.get(coefficients.rule.upper(), -1),
            "has_b": layout.b != 0,
            "replay_limit": min(idle.replay_limit, period),
        }
        dynamics.settings, dynamics.rule = fields, fields
        if not has_branch(dynamics.rule):
            raise NotImplementedError(f"the rule {coefficients.rule!r} has no branch in apply_rule")
        if layout.b and idle.replay_high:
            raise NotImplementedError(f"the rule {coefficients.rule!r} has a slot b, so it cannot be replayed")
        self.table.plain = not (l1_meets_velocity(dynamics.rule) or dynamics.rule.replay_high or layout.sums
                                or layout.half_weights or layout.half_a)
        if not idle.changes_row:
            period = 0
        # NumPy would ask for huge pages, which cost a small table megabytes from its first step.
        size = (period + period // BLOCK + 2) * RECORD_BYTES
        self.records = np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), np.uint8)
        dynamics.history.spans = <Span*>address_of(self.records)
        dynamics.history.between = dynamics.history.spans + period + 1
        dynamics.history.steps = <Step*>(dynamics.history.between + period // BLOCK + 1)
        restart_history(&dynamics.history, 0)

    def use(self, memory, int64_t[::1] keys):
        """`keys` has the key of each row of a keyed table, and is otherwise empty."""
        self.memory, self.table.rows = memory, address_of(memory)
        self.keys, self.table.keys = keys, &keys[0] if keys.shape[0] else NULL

    cpdef reserve(self, Py_ssize_t ids, Py_ssize_t height, int threads):
        """Allocates this thread's working memory for a step with that many ids, on that many rows."""
        cdef Py_ssize_t width = self.table.layout.width
        scratch_memory(useful_threads(max(ids, height), width, threads) * scratch_size(width))

    @property
    def height(self):
        """The rows in use."""
        return self.table.height

    @height.setter
    def height(self, Py_ssize_t height):
        self.table.height = height

    @property
    def rule(self):
        """The rule as the loops use it, for another device's loops."""
        return self.table.dynamics.rule

    @property
    def history(self):
        """Views of the spans, the spans between blocks and the steps, with a column for each field."""
        cdef History* history = &self.table.dynamics.history
        cdef uint8_t* start = <uint8_t*>history.spans
        cdef Py_ssize_t count = history.between - history.spans
        spans = self.records[: <uint8_t*>history.steps - start].view(np.float64).reshape(-1, sizeof(Span) // 8)
        steps = self.records[<uint8_t*>history.steps - start :][: count * sizeof(Step)].view(np.float32)
        return spans[:count], spans[count:], steps.reshape(count, -1)

    def advance(self, double rate, int64_t old_start, int64_t start):
        """Records a step that another device takes, and returns its scalars."""
        cdef Update update = next_update(&self.table, rate, WindowStarts(old_start, start))
        record_update(&self.table, &update, rate)
        return update.step

    cdef run(self, PartFunction function, Task* task, int parts, Py_ssize_t rows):
        task.table = self.table
        task.scratch = scratch_memory(parts * scratch_size(self.table.layout.width))
        run_sized(function, task, parts, rows * (self.table.layout.width + ELEMENTS_PER_ROW))

    cdef run_on_rows(self, PartFunction function, Task* task, Py_ssize_t rows, int threads):
        self.run(function, task, useful_threads(rows, self.table.layout.width, threads), rows)

    def pool_usual(self, ids, offsets, int threads):
        """Checks a caller's own arguments and pools them into a new array. Returns None unless they are usual."""
        cdef UsualBags bags = usual_bags(ids, offsets, self.table.height)
        if bags is None:
            return None
        cdef npy_intp[2] shape = [bags.count, self.table.layout.width]
        out = PyArray_EMPTY(2, shape, NPY_FLOAT32, False)
        self.pool(bags, out, False, threads)
        return out

    def plan_usual(self, ids, offsets, d_pooled, int threads):
        """Checks a caller's own arguments, and readies `update` for them. Returns None unless they are usual."""
        cdef UsualBags bags = usual_bags(ids, offsets, self.table.height)
        if bags is None or not is_usual_gradient(d_pooled, bags.count, self.table.layout.width, threads):
            return None
        self.reserve(length_of(bags.ids), self.table.height, threads)
        return RowPlan.__new__(RowPlan, bags, self.table.layout.width, threads, d_pooled)

    cpdef pool(self, bags, out, bint averaged, int threads):
        cdef Task task
        task.bags, task.averaged = without_plain_offsets(bag_list(bags)), averaged
        if not task.bags.bag_count:
            return
        task.values = <float*>data_of(out, NPY_FLOAT32, 2)
        if bags.distinct is None or not task.bags.id_count:
            self.pool_each(&task, threads)
        else:
            self.pool_numbered(&task, bags.distinct.ids, bags.distinct.numbers, threads)

    cdef pool_each(self, Task* task, int threads):
        self.run_on_rows(pool_part, task, task.bags.id_count, threads)

    cdef pool_numbered(self, Task* task, const int64_t[::1] rows, const int32_t[::1] numbers, int threads):
        """Narrow rows are read and caught up once each."""
        cdef Py_ssize_t i, width = self.table.layout.width
        cdef int64_t[::1] ids
        if not is_compact(width):
            ids = spread(rows, numbers)
            task.bags.ids = &ids[0]
            return self.pool_each(task, threads)
        cdef float[::1] compact = np.empty(rows.shape[0] * width + 16, np.float32)
        cdef Numbered numbered = Numbered(task.bags, &numbers[0], <float*>line_start(&compact[0]), task.values, width)
        task.bags, task.values = BagList(&rows[0], NULL, NULL, rows.shape[0], rows.shape[0]), numbered.by_number
        self.pool_each(task, threads)
        run_sized(sum_by_bag, &numbered, team_for(numbers.shape[0] * width // 2, threads), numbers.shape[0] * width // 2)

    def read(self, Py_ssize_t start, float[:, ::1] out, bint averaged, int threads):
        cdef Task task
        task.start, task.count, task.averaged = start, out.shape[0], averaged
        if task.count:
            task.values = &out[0, 0]
            self.run_on_rows(read_part, &task, task.count, threads)

    def update(self, RowPlan plan not None, d_pooled, double rate, int64_t old_start, int64_t start):
        """Takes one step. The last two arguments are the averaging windows after it."""
        cdef Task task
        task.update = next_update(&self.table, rate, WindowStarts(old_start, start))
        if plan.distinct:
            task.parts, task.values = plan.grouping.parts, <float*>data_of(d_pooled, NPY_FLOAT32, 2)
            self.run(update_part, &task, plan.part_count, plan.distinct)
        record_update(&self.table, &task.update, rate)

    def update_all(self, const float[:, ::1] gradient, int threads, double rate, int64_t old_start, int64_t start):
        cdef Task task
        task.update, task.values = next_update(&self.table, rate, WindowStarts(old_start, start)), <float*>&gradient[0, 0]
        self.run_on_rows(update_all_part, &task, self.table.height, threads)
        record_update(&self.table, &task.update, rate)

    def start_rows(self, Py_ssize_t start, Py_ssize_t count, double rate, int threads):
        """Gives rows the state of having had their weights, and no gradient, until a step at `rate` now."""
        cdef Task task
        task.start, task.count, task.update.step.rate = start, count, rate
        self.run_on_rows(start_part, &task, count, threads)

    def move_rows(self, const int64_t[::1] sources, const int64_t[::1] targets):
        """Copies rows with their keys. No row is both a source and a target."""
        cdef Py_ssize_t i, stride = self.table.layout.stride
        for i in range(sources.shape[0]):
            memmove(self.table.rows + targets[i] * stride, self.table.rows + sources[i] * stride, stride)
            self.table.keys[targets[i]] = self.table.keys[sources[i]]

    def sweep(self, int threads):
        """Brings every row up to now, so that the records can start again."""
        cdef Task task
        cdef History* history = &self.table.dynamics.history
        task.update.rounding_key = subkey(self.table.rounding_key, 2 * (history.base + history.now) + 1)
        if self.table.layout.clock:
            self.run_on_rows(sweep_part, &task, self.table.height, threads)
        restart_history(history, history.base + history.now)

    def rebuild_records(self, int64_t base, const double[::1] rates, int64_t old_start, int64_t start):
        """Sets the records to those of steps at these rates after step `base`."""
        cdef Update update
        cdef Py_ssize_t i
        restart_history(&self.table.dynamics.history, base)
        self.table.windows = WindowStarts(old_start, start)
        for i in range(rates.shape[0]):
            update = next_update(&self.table, rates[i], self.table.windows)
            record_update(&self.table, &update, rates[i])


def pool_matrix(const float[:, :] rows, bags, float[:, ::1] out, int threads):
    """`Kernel.pool` for rows that are nothing but weights. They are contiguous, but may lie apart."""
    cdef Task task
    if rows.shape[0] and rows.shape[1] > 1 and rows.strides[1] != 4:
        raise ValueError("pooling needs contiguous rows")
    memset(&task, 0, sizeof(Task))
    cdef Py_ssize_t width = out.shape[1]
    task.bags = bag_list(bags)
    if task.bags.bag_count:
        task.values, task.table.rows = &out[0, 0], <uint8_t*>&rows[0, 0] if rows.shape[0] else NULL
        task.table.layout = RowOffsets(0, 0, 0, 0, 0, width, 4 * width, rows.strides[0], 4 * width, False, False)
        threads = useful_threads(task.bags.id_count, width, threads)
        task.scratch = scratch_memory(threads * scratch_size(width))
        run_parts(pool_part, &task, threads)


include "table/replay.pxi"
