# Gives a row the steps that it missed, as dense training would have with g = 0.

cdef enum:
    ROUND = 8  # steps that are replayed between two looks at whether the closed form holds again


cdef struct Dynamics:
    Settings settings
    Rule rule
    History history
    bint coasts  # whether a velocity has a closed form
    float replay_low, replay_high  # replay a moving row that has an `a` in this range
    uint32_t window  # the steps after which any velocity is below rounding


cdef struct Worker:
    # One thread's scratch memory.
    GapCache* gaps
    Row copy
    float* gradient
    float* velocity


cdef inline const Gap* gap_of(const Dynamics* d, Worker* worker, uint32_t clock) noexcept nogil:
    return gap_since(worker.gaps, &d.settings, &d.history, clock)


cdef bint needs_replay(const Dynamics* d, const_lanes m, const_lanes a, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    cdef float low = d.replay_low, high = d.replay_high
    cdef int found = 0
    for j in range(width):
        found |= (m[j] != f32(0)) & (a[j] >= low) & (a[j] <= high)
    return found


cdef uint32_t replay(const Dynamics* d, Worker* worker, Row row, uint32_t clock, Py_ssize_t width) noexcept nogil:
    """Runs the rule itself for as long as no closed form holds. Returns the row's new clock."""
    cdef uint32_t s, stop = min(d.history.now, clock + d.window)
    while clock < stop and needs_replay(d, row.m, row.a, width):
        for s in range(clock, min(stop, clock + ROUND)):
            memset(worker.velocity, 0, width * sizeof(float))
            step_row(&d.rule, &d.history.steps[s], row, worker.velocity, width)
        clock = min(stop, clock + ROUND)
    return clock


cdef inline float velocity_at(int kind, const_lanes m, const_lanes a, Py_ssize_t j, float epsilon) noexcept nogil:
    if kind == ADAM:
        return adam_velocity(m[j], a[j], epsilon)
    return adamax_velocity(m[j], a[j]) if kind == ADAMAX else m[j]


cdef inline void coast_row(int kind, float* out, const float* w, const_lanes m, const_lanes a, Gap gap,
                           Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = coast(w[j], velocity_at(kind, m, a, j, gap.epsilon), gap.decay, gap.reach)


cdef inline bint any_may_change_sides(const_lanes w, const_lanes velocity, Gap gap, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    cdef int found = 0
    for j in range(width):
        found |= may_change_sides(w[j], velocity[j], gap.decay, gap.reach, gap.pull, gap.escape)
    return found


cdef inline void glide(lanes w, lanes velocity, const Step* steps, int count, float slowing,
                       Py_ssize_t width) noexcept nogil:
    """Replays idle steps on the velocity alone, which is much cheaper than the rule."""
    cdef Py_ssize_t j
    cdef int s
    for j in range(width):
        for s in range(count):
            w[j] = shrink(w[j] + velocity[j] * steps[s].push, steps[s].decay, steps[s].pull)
            velocity[j] *= slowing


cdef void coast_row_against_l1(const Dynamics* d, Worker* worker, float* w, Row row, uint32_t clock,
                               Py_ssize_t width) noexcept nogil:
    cdef Gap gap = gap_of(d, worker, clock)[0]
    cdef float* velocity = worker.velocity
    cdef float slowing = velocity_decay(&d.settings)
    cdef uint32_t stop = min(d.history.now, clock + d.window)
    cdef int kind = d.rule.kind
    cdef Py_ssize_t j
    for j in range(width):
        w[j], velocity[j] = row.w[j], velocity_at(kind, row.m, row.a, j, gap.epsilon)
    while clock < stop and any_may_change_sides(w, velocity, gap, width):
        if stop - clock >= ROUND:
            glide(w, velocity, d.history.steps + clock, ROUND, slowing, width)
            clock += ROUND
        else:
            glide(w, velocity, d.history.steps + clock, 1, slowing, width)
            clock += 1
        gap = gap_of(d, worker, clock)[0]
    for j in range(width):
        w[j] = coast_against_l1(w[j], velocity[j], gap.decay, gap.reach, gap.pull)


cdef inline void idle_weights(const Dynamics* d, Worker* worker, float* out, Row row, uint32_t clock,
                              Py_ssize_t width) noexcept nogil:
    """Writes the row's weights as of now to `out`, which may be row.w."""
    cdef Gap gap = gap_of(d, worker, clock)[0]
    cdef Py_ssize_t j
    cdef float rate, l1 = d.rule.l1, l2 = d.rule.l2
    if d.coasts and l1:
        coast_row_against_l1(d, worker, out, row, clock, width)
    elif d.coasts and d.rule.kind == ADAM:
        coast_row(ADAM, out, row.w, row.m, row.a, gap, width)
    elif d.coasts and d.rule.kind == ADAMAX:
        coast_row(ADAMAX, out, row.w, row.m, row.a, gap, width)
    elif d.coasts:
        coast_row(MOMENTUM, out, row.w, row.m, row.a, gap, width)
    elif d.rule.shrinks_by_rate:
        shrink_by_rate(&d.rule, out, row.w, row.a, gap.rate_sum, width)
    elif d.rule.kind == FTRL:
        rate = d.history.steps[d.history.now - 1].rate
        for j in range(width):
            out[j] = ftrl_weight(row.a[j], row.b[j], rate, l1, l2)
    else:
        shrink_evenly(out, row.w, gap.decay, gap.pull, width)


cdef inline void scale(lanes values, float factor, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        values[j] *= factor


cdef inline void coast_coupled(lanes w, lanes m, Gap gap, Py_ssize_t width) noexcept nogil:
    """In-step L2 feeds the weight back into its velocity."""
    cdef Py_ssize_t j
    for j in range(width):
        w[j], m[j] = coast(w[j], m[j], gap.decay, gap.reach), blend(m[j], w[j], gap.pp, gap.pw)


cdef inline void catch_up(const Dynamics* d, Worker* worker, Row row, uint32_t clock, bint weights_move,
                          Py_ssize_t width) noexcept nogil:
    """Brings the weights and the state up to now, in place."""
    if d.replay_high and needs_replay(d, row.m, row.a, width):
        clock = replay(d, worker, row, clock, width)
        if clock == d.history.now:
            return
    cdef Gap gap = gap_of(d, worker, clock)[0]
    if d.rule.has_velocity and d.rule.in_step_l2:
        coast_coupled(row.w, row.m, gap, width)
        return
    if weights_move:
        idle_weights(d, worker, row.w, row, clock, width)
    if row.m:
        scale(row.m, gap.momentum, width)
    if d.settings.memory < 1:
        scale(row.a, gap.memory, width)
        if row.b:
            scale(row.b, gap.memory, width)
