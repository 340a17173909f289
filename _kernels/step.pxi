# One optimizer step on one row.

cdef enum:
    MOMENTUM, ADAGRAD, ROWWISE_ADAGRAD, DECAYED_ADAGRAD, RMSPROP, ADADELTA, ADAM, ADAMAX, FTRL

RULES = ("momentum", "adagrad", "rowwise_adagrad", "decayed_adagrad", "rmsprop", "adadelta", "adam", "adamax", "ftrl")


cdef struct Settings:
    # As the optimizer gives them, in float64.
    int rule
    bint nesterov
    double momentum  # μ or β1
    double memory  # ρ or β2; 1 for a sum that never decays
    double epsilon, clip
    double l1, l2  # for shrinking, or FTRL's own
    double in_step_l2


cdef struct Rule:
    # The same for the loops, in float32.
    int kind
    bint nesterov, has_velocity, shrinks_evenly, shrinks_by_rate
    bint coasts  # whether a velocity has a closed form over idle steps
    float momentum, momentum_rest, memory, memory_rest, epsilon, clip, l1, l2, in_step_l2


cdef struct Step:
    float rate  # η
    float size  # η, with the bias correction of Adam and Adamax
    float fresh  # the weight of g² in a decaying sum
    float decay, pull  # see `shrink`
    float push  # how far a velocity of 1 moves a weight if this step is idle


cdef struct Row:
    # float32 views of a row, named as in the rules. FTRL keeps z in `a` and n in `b`.
    float* w
    float* m
    float* a
    float* b


cdef inline Row columns_from(Row row, Py_ssize_t j) noexcept nogil:
    return Row(row.w + j, row.m + j, row.a + j, row.b + j)


cdef Rule rule_of(const Settings* s, bint coasts) noexcept nogil:
    cdef bint penalised = s.rule != FTRL and (s.l1 > 0 or s.l2 > 0)
    cdef bint by_rate = s.rule == ADAGRAD or s.rule == ROWWISE_ADAGRAD
    return Rule(s.rule, s.nesterov, s.momentum > 0, penalised and not by_rate, penalised and by_rate, coasts,
                s.momentum, 1 - s.momentum, s.memory, 1 - s.memory, s.epsilon, s.clip, s.l1, s.l2, s.in_step_l2)


cdef inline double l1_pull(const Settings* s, double rate_sum) noexcept nogil:
    return s.l1 * (-expm1(-s.l2 * rate_sum) / s.l2 if s.l1 > 0 and s.l2 > 0 else rate_sum)


cdef inline void descend(Rule rule, lanes w, lanes m, const_lanes scaled, float rate, Py_ssize_t width) noexcept nogil:
    """Moves against `scaled`, which is r·g."""
    cdef Py_ssize_t j
    if rule.has_velocity:
        for j in range(width):
            w[j], m[j] = momentum_step(w[j], m[j], rate * scaled[j], rule.momentum, rule.nesterov)
    else:
        for j in range(width):
            w[j] -= rate * scaled[j]


cdef inline float mean_square(const_lanes g, Py_ssize_t width) noexcept nogil:
    """Eight running sums, so that it vectorises with one order of additions on every processor."""
    cdef float sums[8]
    cdef Py_ssize_t j, block
    cdef float rest = 0
    for j in range(8):
        sums[j] = 0
    for block in range(width // 8):
        for j in range(8):
            sums[j] += g[8 * block + j] * g[8 * block + j]
    for j in range(width // 8 * 8, width):
        rest += g[j] * g[j]
    rest += ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
    return rest / <float>width


cdef inline void apply_rule(Rule rule, Step step, lanes w, lanes m, lanes a, lanes b, lanes g,
                            Py_ssize_t width) noexcept nogil:
    """Overwrites g."""
    cdef Py_ssize_t j
    cdef float rate = step.rate
    if rule.kind == ADAM:
        for j in range(width):
            m[j] = blend(m[j], g[j], rule.momentum, rule.momentum_rest)
            a[j] = blend(a[j], g[j] * g[j], rule.memory, rule.memory_rest)
            w[j] += step.size * adam_velocity(m[j], a[j], rule.epsilon)
        return
    if rule.kind == ADAMAX:
        for j in range(width):
            m[j] = blend(m[j], g[j], rule.momentum, rule.momentum_rest)
            a[j] = adamax_peak(a[j], g[j], rule.memory)
            w[j] += step.size * adamax_velocity(m[j], a[j])
        return
    if rule.kind == FTRL:
        for j in range(width):
            a[j], b[j] = ftrl_step(w[j], a[j], b[j], g[j], rate)
            w[j] = ftrl_weight(a[j], b[j], rate, rule.l1, rule.l2)
        return

    if rule.kind == ADAGRAD:
        for j in range(width):
            a[j] += g[j] * g[j]
            g[j] *= inverse_root(a[j], rule.epsilon)
    elif rule.kind == ROWWISE_ADAGRAD:
        a[0] += mean_square(g, width)
        rate *= rowwise_rate(a[0], rule.epsilon)
    elif rule.kind == DECAYED_ADAGRAD:
        for j in range(width):
            a[j] = blend(a[j], g[j] * g[j], rule.memory, step.fresh)
            g[j] *= inverse_root(a[j], rule.epsilon)
    elif rule.kind == RMSPROP:
        for j in range(width):
            a[j] = blend(a[j], g[j] * g[j], rule.memory, step.fresh)
            b[j] = blend(b[j], g[j], rule.memory, rule.memory_rest)
            g[j] *= centred_rate(a[j], b[j], rule.epsilon)
    elif rule.kind == ADADELTA:
        for j in range(width):
            g[j], a[j], b[j] = adadelta_step(a[j], b[j], g[j], rule.memory, rule.memory_rest, rule.epsilon)
    elif rule.in_step_l2:
        for j in range(width):
            g[j] += rule.in_step_l2 * w[j]
    descend(rule, w, m, g, rate, width)


cdef inline void shrink_evenly(float* out, const float* w, float decay, float pull, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = shrink(w[j], decay, pull)


cdef void shrink_by_rate(Rule rule, float* out, const float* w, const_lanes a, float rate_sum,
                         Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    cdef float decay, pull
    if rule.kind == ROWWISE_ADAGRAD:
        decay, pull = penalty_flow(a[0], rowwise_rate(a[0], rule.epsilon), rate_sum, rule.l1, rule.l2)
        shrink_evenly(out, w, decay, pull, width)
        return
    for j in range(width):
        decay, pull = penalty_flow(a[j], inverse_root(a[j], rule.epsilon), rate_sum, rule.l1, rule.l2)
        out[j] = shrink(w[j], decay, pull)


cdef inline void step_row(Rule rule, Step step, Row row, float* g, Py_ssize_t width) noexcept nogil:
    """Clip, rule, shrink. Overwrites g."""
    cdef Py_ssize_t j
    cdef float clip = rule.clip
    if clip:
        for j in range(width):
            g[j] = clamp(g[j], clip)
    apply_rule(rule, step, row.w, row.m, row.a, row.b, g, width)
    if rule.shrinks_evenly:
        shrink_evenly(row.w, row.w, step.decay, step.pull, width)
    elif rule.shrinks_by_rate:
        shrink_by_rate(rule, row.w, row.w, row.a, step.rate, width)
