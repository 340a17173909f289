# Gives a row the steps that it missed, as dense training would have with g = 0.

cdef enum:
    ROUND = 8  # steps that are replayed between two looks at whether the closed form holds again


cdef struct Dynamics:
    Settings settings
    Rule rule
    History history
    float slowing  # what an idle step multiplies a velocity by
    float replay_low, replay_high  # replay a moving row that has an `a` in this range
    uint32_t window  # the steps after which any velocity is below rounding


cdef struct Worker:
    # One thread's scratch memory.
    GapCache* gaps
    Row copy
    float* gradient
    float* velocity
    float* gliding
    float* settled
    int32_t* places
    int32_t* marks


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
            step_row(d.rule, d.history.steps[s], row, worker.velocity, width)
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


cdef inline bint settle(lanes settled, int32_t* unsure, const_lanes w, const_lanes velocity, Gap gap,
                        Py_ssize_t width) noexcept nogil:
    """Applies the closed form, marks the weights for which it may not hold, and says if there are any."""
    cdef Py_ssize_t j
    cdef int32_t mark, found = 0
    for j in range(width):
        mark = may_change_sides(w[j], velocity[j], gap.decay, gap.reach, gap.pull, gap.escape)
        settled[j], unsure[j] = coast_against_l1(w[j], velocity[j], gap.decay, gap.reach, gap.pull), mark
        found |= mark
    return found


cdef inline void glide(lanes w, lanes velocity, const Step* steps, int count, float slowing, bint decays,
                       Py_ssize_t width) noexcept nogil:
    """Replays idle steps on the velocity alone, which is much cheaper than the rule."""
    cdef Py_ssize_t j
    cdef int s
    cdef float moved
    for j in range(width):
        for s in range(count):
            moved = w[j] + velocity[j] * steps[s].push
            w[j] = shrink(moved, steps[s].decay, steps[s].pull) if decays else pull_in(moved, steps[s].pull)
            velocity[j] *= slowing


cdef void coast_row_against_l1(const Dynamics* d, Worker* worker, float* out, Row row, uint32_t clock,
                               Py_ssize_t width) noexcept nogil:
    """The few weights that may cross zero are packed together, and replayed until none of them can."""
    cdef Gap gap = gap_of(d, worker, clock)[0]
    cdef float* w = worker.gliding
    cdef float* velocity = worker.velocity
    cdef int32_t* places = worker.places
    cdef float slowing = d.slowing
    cdef uint32_t stop = min(d.history.now, clock + d.window)
    cdef int kind = d.rule.kind
    cdef int32_t mark
    cdef Py_ssize_t j, padded, count = 0
    for j in range(width):
        w[j], velocity[j] = row.w[j], velocity_at(kind, row.m, row.a, j, gap.epsilon)
    if not settle(out, places, w, velocity, gap, width):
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
        if stop - clock < ROUND:
            for j in range(clock, stop):
                glide(w, velocity, d.history.steps + j, 1, slowing, True, padded)
        elif d.rule.l2:
            glide(w, velocity, d.history.steps + clock, ROUND, slowing, True, padded)
        else:
            glide(w, velocity, d.history.steps + clock, ROUND, slowing, False, padded)
        clock = min(stop, clock + ROUND)
        if not settle(worker.settled, worker.marks, w, velocity, gap_of(d, worker, clock)[0], padded):
            break
    for j in range(count):
        out[places[j]] = worker.settled[j]


cdef inline void idle_weights(Rule rule, Gap gap, float* out, Row row, Py_ssize_t width) noexcept nogil:
    """The closed form for the weights, which leaves out L1 against a velocity. `out` may be row.w."""
    cdef Py_ssize_t j
    if rule.coasts and rule.kind == ADAM:
        coast_row(ADAM, out, row.w, row.m, row.a, gap, width)
    elif rule.coasts and rule.kind == ADAMAX:
        coast_row(ADAMAX, out, row.w, row.m, row.a, gap, width)
    elif rule.coasts:
        coast_row(MOMENTUM, out, row.w, row.m, row.a, gap, width)
    elif rule.shrinks_by_rate:
        shrink_by_rate(rule, out, row.w, row.a, gap.rate_sum, width)
    elif rule.kind == FTRL:
        for j in range(width):
            out[j] = ftrl_weight(row.a[j], row.b[j], gap.last_rate, rule.l1, rule.l2)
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


cdef inline void idle_row(Rule rule, Gap gap, Row row, bint moves_weights, Py_ssize_t width) noexcept nogil:
    """The closed form for the weights and the state, in place."""
    if rule.kind == MOMENTUM and rule.has_velocity and rule.in_step_l2:
        coast_coupled(row.w, row.m, gap, width)
        return
    if moves_weights:
        idle_weights(rule, gap, row.w, row, width)
    if rule.has_velocity:
        scale(row.m, gap.momentum, width)
    if DECAYED_ADAGRAD <= rule.kind <= ADAMAX:
        scale(row.a, gap.memory, width)
    if rule.kind == RMSPROP or rule.kind == ADADELTA:
        scale(row.b, gap.memory, width)


cdef inline bint is_replayed(const Dynamics* d, Row row, Py_ssize_t width) noexcept nogil:
    return d.replay_high and needs_replay(d, row.m, row.a, width)


cdef inline bint glides(Rule rule) noexcept nogil:
    return rule.coasts and rule.l1


cdef void catch_up(const Dynamics* d, Worker* worker, Row row, uint32_t clock, bint moves_weights,
                   Py_ssize_t width) noexcept nogil:
    """Brings any row up to now, in place."""
    if is_replayed(d, row, width):
        clock = replay(d, worker, row, clock, width)
        if clock == d.history.now:
            return
    if glides(d.rule):
        coast_row_against_l1(d, worker, row.w, row, clock, width)
    idle_row(d.rule, gap_of(d, worker, clock)[0], row, moves_weights and not glides(d.rule), width)
