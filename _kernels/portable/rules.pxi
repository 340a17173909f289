# Every optimizer's rule: its step, its catch-up and its first state. The optimizers' docstrings give the formulas,
# and idle_steps.pxd defines the terms.
#
# The CPU runs these functions on a run of a row's columns. Each GPU thread runs them on one column.

from libc.math cimport exp, expm1, pow, sqrt
from libc.stdint cimport int64_t

from common.bags cimport mean_square
from common.intrinsics cimport absolute, const_lanes, f32, lanes, larger, root
from portable.arithmetic cimport (
    adam_velocity, adamax_velocity, blend, clamp, decays_slightly, ftrl_start, ftrl_step, ftrl_weight, inverse_root,
    momentum_step, penalty_flow, rowwise_rate, shrink,
)
from portable.idle_steps cimport Gap, Span, Step, after_gap, l1_shift_over
from portable.optimizer cimport Row, Rule, Settings

# Each name is an `Optimizer.rule` in capitals. Their order means nothing.
cpdef enum RuleKind:
    ADADELTA
    ADAGRAD
    ADAM
    ADAMAX
    DECAYED_ADAGRAD
    FTRL
    MOMENTUM
    RMSPROP
    ROWWISE_ADAGRAD


cdef inline void step_row(Rule rule, Step step, Row row, float* g, Py_ssize_t width) noexcept nogil:
    """Clips the gradient, applies the rule, then shrinks the weights. Overwrites g."""
    cdef Py_ssize_t j
    if rule.clip:
        for j in range(width):
            g[j] = clamp(g[j], rule.clip)
    apply_rule(rule, step, row.w, row.m, row.a, row.b, g, width)
    if rule.shrinks_evenly:
        shrink_evenly(row.w, row.w, step.l2_change, step.l1_shift, width)
    elif rule.shrinks_by_rate:
        shrink_by_rate(rule, row.w, row.w, row.a, step.rate, width)


cdef inline bint apply_rule(Rule rule, Step step, lanes w, lanes m, lanes a, lanes b, lanes g,
                            Py_ssize_t width) noexcept nogil:
    """Returns False for a rule that has no branch here, which a table refuses when it is made."""
    cdef Py_ssize_t j
    cdef float rate = step.rate
    if rule.kind == ADAM:
        for j in range(width):
            m[j] = blend(m[j], g[j], rule.momentum, rule.one_minus_momentum)
            a[j] = blend(a[j], g[j] * g[j], rule.state_decay, rule.one_minus_state_decay)
            w[j] += step.corrected_rate * adam_velocity(m[j], a[j], rule.epsilon)
        return True
    if rule.kind == ADAMAX:
        for j in range(width):
            m[j] = blend(m[j], g[j], rule.momentum, rule.one_minus_momentum)
            a[j] = larger(absolute(g[j]), rule.state_decay * a[j])
            w[j] += step.corrected_rate * adamax_velocity(m[j], a[j])
        return True
    if rule.kind == FTRL:
        for j in range(width):
            a[j], b[j] = ftrl_step(w[j], a[j], b[j], g[j], rate)
            w[j] = ftrl_weight(a[j], b[j], rate, rule.l1, rule.l2)
        return True

    # The other rules scale g or η, and then descend, with a velocity if they have momentum.
    if rule.kind == ADAGRAD:
        for j in range(width):
            a[j] += g[j] * g[j]
            g[j] *= inverse_root(a[j], rule.epsilon)
    elif rule.kind == ROWWISE_ADAGRAD:
        a[0] += mean_square(g, width)
        rate *= rowwise_rate(a[0], rule.epsilon)
    elif rule.kind == DECAYED_ADAGRAD:
        for j in range(width):
            a[j] = blend(a[j], g[j] * g[j], rule.state_decay, step.square_weight)
            g[j] *= inverse_root(a[j], rule.epsilon)
    elif rule.kind == RMSPROP:
        for j in range(width):
            a[j] = blend(a[j], g[j] * g[j], rule.state_decay, step.square_weight)
            b[j] = blend(b[j], g[j], rule.state_decay, rule.one_minus_state_decay)
            # Rounding can make the variance negative.
            g[j] *= inverse_root(larger(a[j] - b[j] * b[j], f32(0)), rule.epsilon)
    elif rule.kind == ADADELTA:
        for j in range(width):
            a[j] = blend(a[j], g[j] * g[j], rule.state_decay, rule.one_minus_state_decay)
            g[j] *= root((b[j] + rule.epsilon) / (a[j] + rule.epsilon))
            b[j] = blend(b[j], g[j] * g[j], rule.state_decay, rule.one_minus_state_decay)
    elif rule.kind == MOMENTUM:
        if rule.in_step_l2:
            for j in range(width):
                g[j] += rule.in_step_l2 * w[j]
    else:
        return False
    if rule.has_velocity:
        for j in range(width):
            w[j], m[j] = momentum_step(w[j], m[j], rate * g[j], rule.momentum, rule.nesterov)
    else:
        for j in range(width):
            w[j] -= rate * g[j]
    return True


cdef inline void shrink_evenly(float* out, const float* w, float l2_change, float l1_shift,
                               Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = shrink(w[j], l2_change, l1_shift)


cdef inline void shrink_by_rate(Rule rule, float* out, const float* w, const_lanes a, float rate_sum,
                                Py_ssize_t width) noexcept nogil:
    """The Adagrad rules scale their penalties by the rate r of each weight, or of the row."""
    cdef Py_ssize_t j
    cdef float l2_change, l1_shift
    cdef int all_slight = 1
    if rule.row_wise:
        l2_change, l1_shift = penalty_flow(a[0], rowwise_rate(a[0], rule.epsilon), rate_sum, rule.l1, rule.l2, False)
        shrink_evenly(out, w, l2_change, l1_shift, width)
        return
    for j in range(width):
        all_slight &= decays_slightly(a[j], rate_sum, rule.l2)
    # Each weight gets the same bits from either loop, so its neighbours do not matter.
    if all_slight:
        for j in range(width):
            out[j] = shrunk_by_rate(rule, w[j], a[j], rate_sum, True)
    else:
        for j in range(width):
            out[j] = shrunk_by_rate(rule, w[j], a[j], rate_sum, decays_slightly(a[j], rate_sum, rule.l2))


cdef inline float shrunk_by_rate(Rule rule, float w, float squares, float rate_sum, bint is_slight) noexcept nogil:
    cdef float l2_change, l1_shift
    l2_change, l1_shift = penalty_flow(squares, inverse_root(squares, rule.epsilon), rate_sum, rule.l1, rule.l2,
                                       is_slight)
    return shrink(w, l2_change, l1_shift)


cdef inline void start_state(Rule rule, Row row, float rate, Py_ssize_t width) noexcept nogil:
    """Sets the state that does not start at 0."""
    cdef Py_ssize_t j
    if rule.kind == FTRL:
        for j in range(width):
            row.a[j] = ftrl_start(row.w[j], rate, rule.l1, rule.l2)


cdef inline void idle_row(Rule rule, Gap gap, Row row, bint moves_weights, Py_ssize_t width) noexcept nogil:
    """Applies a gap's closed form to the state, and with `moves_weights` to the weights."""
    if rule.kind == MOMENTUM and rule.has_velocity and rule.in_step_l2:
        idle_with_in_step_l2(row.w, row.m, gap, width)
        return
    if moves_weights:
        idle_weights(rule, gap, row.w, row, width)
    if rule.has_velocity:
        scale(row.m, gap.m_decay, width)
    if rule.state_decays:
        scale(row.a, gap.state_decay, width)
        if rule.has_b:
            scale(row.b, gap.state_decay, width)


cdef inline void idle_weights(Rule rule, Gap gap, float* out, Row row, Py_ssize_t width) noexcept nogil:
    """Writes the weights after a gap to `out`, which may be row.w. It does not cover `l1_meets_velocity`."""
    cdef Py_ssize_t j
    # Naming the kind outside the loop lets the loop vectorise.
    if rule.velocity_in_closed_form and rule.kind == ADAM:
        follow_velocity(ADAM, out, row.w, row.m, row.a, gap, width)
    elif rule.velocity_in_closed_form and rule.kind == ADAMAX:
        follow_velocity(ADAMAX, out, row.w, row.m, row.a, gap, width)
    elif rule.velocity_in_closed_form:
        follow_velocity(MOMENTUM, out, row.w, row.m, row.a, gap, width)
    elif rule.shrinks_by_rate:
        shrink_by_rate(rule, out, row.w, row.a, gap.rate_sum, width)
    elif rule.kind == FTRL:
        for j in range(width):
            out[j] = ftrl_weight(row.a[j], row.b[j], gap.last_rate, rule.l1, rule.l2)
    else:
        shrink_evenly(out, row.w, gap.l2_change, gap.l1_shift, width)


cdef inline float velocity_at(int kind, const_lanes m, const_lanes a, Py_ssize_t j, float epsilon) noexcept nogil:
    if kind == ADAM:
        return adam_velocity(m[j], a[j], epsilon)
    return adamax_velocity(m[j], a[j]) if kind == ADAMAX else m[j]


cdef inline void follow_velocity(int kind, float* out, const float* w, const_lanes m, const_lanes a, Gap gap,
                                 Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = after_gap(w[j], velocity_at(kind, m, a, j, gap.epsilon), gap)


cdef inline void idle_with_in_step_l2(lanes w, lanes m, Gap gap, Py_ssize_t width) noexcept nogil:
    """In-step L2 feeds the weight back into its velocity."""
    cdef Py_ssize_t j
    for j in range(width):
        w[j], m[j] = after_gap(w[j], m[j], gap), blend(m[j], w[j], gap.pp, gap.pw)


cdef inline void scale(lanes values, float factor, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        values[j] *= factor


cdef bint needs_replay(const_lanes m, const_lanes a, float low, float high, Py_ssize_t width) noexcept nogil:
    """Whether a weight that still moves has its `a` in the range where the rule has no closed form."""
    cdef Py_ssize_t j
    cdef int found = 0
    for j in range(width):
        found |= (m[j] != f32(0)) & (a[j] >= low) & (a[j] <= high)
    return found


cdef inline bint l1_meets_velocity(Rule rule) noexcept nogil:
    """Whether a weight may cross zero during a gap, so that each one's closed form needs a check."""
    return rule.velocity_in_closed_form and rule.l1 > 0


# The host runs the two functions below once in each step, for either device.

cdef Step step_of(Settings s, double rate, int64_t number) noexcept nogil:
    cdef double corrected = rate
    cdef double travel = s.momentum * (s.momentum if s.nesterov else 1)
    if s.kind == ADAM or s.kind == ADAMAX:
        corrected *= (sqrt(1 - pow(s.state_decay, number)) if s.kind == ADAM else 1) / (1 - pow(s.momentum, number))
        travel = corrected * s.velocity_decay
    return Step(rate, corrected, 1 if number == 1 else 1 - s.state_decay, expm1(-s.l2 * rate),
                l1_shift_over(rate, s.l1, s.l2), travel)


cdef Span span_of(Settings s, Step step, double rate) noexcept nogil:
    """What that step does to a row for which it is idle."""
    cdef double kept = exp(-s.l2 * rate)
    cdef double feedback = rate * s.in_step_l2
    cdef double travel = step.travel if s.velocity_decay else 0
    if feedback:  # these maps never die out, so float32's rounding of μ would add up
        travel = s.momentum * (s.momentum if s.nesterov else 1)
    return Span(kept - feedback * (1 + s.momentum if s.nesterov else 1), kept * travel, -feedback, s.velocity_decay,
                kept * step.corrected_rate * s.momentum, s.momentum, s.state_decay, rate, travel / max(rate, 1e-30))
