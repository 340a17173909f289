# The catch-up on the CPU. portable/idle_steps.pxd defines the terms. First come the records from which the span of
# any gap is found in constant time.
#
# Steps are kept in blocks. Each step has the span from it to the end of its block, and each closed block has the
# span from its end to the open block. So any gap is three spans, and none is ever inverted.
#
# This file uses rules.pxi.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from common.intrinsics cimport const_lanes, lanes
from portable.idle_steps cimport Gap, Span, Step, after_gap_with_l1, after_idle_step, compose, gap_from, may_change_sign
from portable.optimizer cimport Row, Settings
from table.structs cimport BLOCK, Dynamics, GapCache, History, REMEMBERED_GAPS, Worker


cdef inline Span empty_span() noexcept nogil:
    return Span(1, 0, 0, 1, 0, 1, 1, 0, 0)


cdef void restart_history(History* history, int64_t base) noexcept nogil:
    history.base, history.now = base, 0
    history.spans[0] = empty_span()


cdef void record_step(History* history, Step step, Span span) noexcept nogil:
    cdef uint32_t s, block = history.now // BLOCK
    history.steps[history.now] = step
    history.now += 1
    for s in range(block * BLOCK, history.now):
        history.spans[s] = compose(history.spans[s], span)
    history.spans[history.now] = empty_span()
    if history.now % BLOCK == 0:
        for s in range(block):
            history.between[s] = compose(history.between[s], history.spans[block * BLOCK])
        history.between[block] = empty_span()


cdef void work_out_gap(Gap* gap, const Settings* s, const History* history, uint32_t clock) noexcept nogil:
    cdef Span span = history.spans[clock]
    if clock // BLOCK < history.now // BLOCK:
        span = compose(compose(span, history.between[clock // BLOCK]), history.spans[history.now // BLOCK * BLOCK])
    gap[0] = gap_from(span, s.epsilon, s.l1, s.l2, history.steps[history.now - 1].rate)


cdef inline float rate_sum_since(const History* history, uint32_t clock) noexcept nogil:
    """The `rate_sum` that `work_out_gap` would give. With no branch, it is quicker to find than to remember."""
    cdef uint32_t block = clock // BLOCK, open_block = history.now // BLOCK
    cdef double is_closed = block < open_block
    cdef double between = history.between[min(block, open_block - 1)].rate_sum if open_block else 0
    return <float>(history.spans[clock].rate_sum + is_closed * between + is_closed * history.spans[open_block * BLOCK].rate_sum)


cdef inline void forget_gaps(GapCache* cache) noexcept nogil:
    memset(cache.clocks, 0xFF, sizeof(cache.clocks))


cdef inline const Gap* gap_of(const Dynamics* d, Worker* worker, uint32_t clock) noexcept nogil:
    cdef GapCache* cache = worker.gaps
    cdef uint32_t slot = clock % REMEMBERED_GAPS
    if cache.clocks[slot] != clock:
        cache.clocks[slot] = clock
        work_out_gap(&cache.gaps[slot], &d.settings, &d.history, clock)
    return &cache.gaps[slot]


# The rest of this file replays idle steps where a closed form does not hold.

cdef enum:
    STEPS_PER_CHECK = 8  # steps that are replayed between two looks at whether the closed form holds again


cdef inline bint is_replayed(const Dynamics* d, Row row, Py_ssize_t width) noexcept nogil:
    return d.rule.replay_high and needs_replay(row.m, row.a, d.rule.replay_low, d.rule.replay_high, width)


cdef uint32_t replay(const Dynamics* d, Worker* worker, Row row, uint32_t clock, Py_ssize_t width) noexcept nogil:
    """Runs the rule itself for as long as no closed form holds. Returns the row's new clock."""
    cdef uint32_t s, stop = min(d.history.now, clock + d.rule.replay_limit)
    while clock < stop and is_replayed(d, row, width):
        for s in range(clock, min(stop, clock + STEPS_PER_CHECK)):
            memset(worker.velocity, 0, width * sizeof(float))
            step_row(d.rule, d.history.steps[s], row, worker.velocity, width)
        clock = min(stop, clock + STEPS_PER_CHECK)
    return clock


cdef inline bint try_closed_form(lanes settled, int32_t* unsure, const_lanes w, const_lanes velocity, Gap gap,
                                 Py_ssize_t width) noexcept nogil:
    """Applies the closed form, marks the weights for which it may not hold, and says if there are any."""
    cdef Py_ssize_t j
    cdef int32_t mark, found = 0
    for j in range(width):
        mark = may_change_sign(w[j], velocity[j], gap)
        settled[j], unsure[j] = after_gap_with_l1(w[j], velocity[j], gap), mark
        found |= mark
    return found


cdef inline void replay_velocity(lanes w, lanes velocity, const Step* steps, int count, float decay, bint has_l2,
                                 Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    cdef int s
    for j in range(width):
        for s in range(count):
            w[j] = after_idle_step(w[j], velocity[j], steps[s], has_l2)
            velocity[j] *= decay


cdef void idle_weights_with_l1(const Dynamics* d, Worker* worker, float* out, Row row, uint32_t clock,
                               Py_ssize_t width) noexcept nogil:
    """The few weights that may cross zero are packed together, and replayed until none of them can."""
    cdef Gap gap = gap_of(d, worker, clock)[0]
    cdef float* w = worker.unsettled
    cdef float* velocity = worker.velocity
    cdef int32_t* places = worker.places
    cdef float decay = d.rule.velocity_decay
    cdef uint32_t stop = min(d.history.now, clock + d.rule.replay_limit)
    cdef int kind = d.rule.kind
    cdef int32_t mark
    cdef Py_ssize_t j, padded, count = 0
    for j in range(width):
        w[j], velocity[j] = row.w[j], velocity_at(kind, row.m, row.a, j, gap.epsilon)
    if not try_closed_form(out, places, w, velocity, gap, width):
        return
    for j in range(width):
        mark, places[count] = places[j], j
        count += mark
    for j in range(count):
        w[j], velocity[j] = w[places[j]], velocity[places[j]]
    for j in range(8):  # zeros stay at rest, and fill the last vector
        w[count + j] = velocity[count + j] = 0
    padded = (count + 7) & ~7
    while clock < stop:
        if stop - clock < STEPS_PER_CHECK:
            for j in range(clock, stop):
                replay_velocity(w, velocity, d.history.steps + j, 1, decay, True, padded)
        elif d.rule.l2:
            replay_velocity(w, velocity, d.history.steps + clock, STEPS_PER_CHECK, decay, True, padded)
        else:
            replay_velocity(w, velocity, d.history.steps + clock, STEPS_PER_CHECK, decay, False, padded)
        clock = min(stop, clock + STEPS_PER_CHECK)
        if not try_closed_form(worker.settled, worker.marks, w, velocity, gap_of(d, worker, clock)[0], padded):
            break
    for j in range(count):
        out[places[j]] = worker.settled[j]


cdef void catch_up(const Dynamics* d, Worker* worker, Row row, uint32_t clock, bint moves_weights,
                   Py_ssize_t width) noexcept nogil:
    """Brings any row up to now, in place."""
    if is_replayed(d, row, width):
        clock = replay(d, worker, row, clock, width)
        if clock == d.history.now:
            return
    if l1_meets_velocity(d.rule):
        idle_weights_with_l1(d, worker, row.w, row, clock, width)
    idle_row(d.rule, gap_of(d, worker, clock)[0], row, moves_weights and not l1_meets_velocity(d.rule), width)
