# What the steps that a row misses do to it. The catch-up uses these terms:
#
#   idle step    A step whose batch does not hold the row. Dense training would give the row g = 0.
#   clock        The step that a row was last brought up to.
#   gap          The idle steps from a row's clock up to now.
#   catch-up     Giving a row the effect of its gap, before it is read or updated.
#   velocity     What keeps a weight moving when g = 0: m for momentum, −m/(√v + ε) for Adam, −m/u for Adamax.
#   closed form  A formula for the effect of a whole gap, whose cost does not depend on the gap's length.
#   replay       Taking idle steps one by one, where no closed form holds. It ends within `replay_limit` steps,
#                because the velocity is then below rounding.
#   span         A run of idle steps, as a linear map of a weight w and its velocity p. Spans compose.
#   shrinking    Applying the penalties after the rule: L2 adds l2_change·w to a weight, and L1 then moves it
#                towards zero by l1_shift.

from libc.math cimport expm1

from common.intrinsics cimport absolute, f32, f64, larger, smaller
from portable.arithmetic cimport shrink, towards_zero


cdef struct Step:
    # The scalars of one step, which are the same for every row.
    float rate  # η
    float corrected_rate  # η with the bias correction of Adam and Adamax
    float square_weight  # the weight of g² in a decaying sum
    float l2_change, l1_shift
    float travel  # how far a velocity of 1 moves a weight if this step is idle


cdef struct Span:
    double ww, wp, pw, pp  # w ← ww·w + wp·p and p ← pw·w + pp·p
    double wq, qq  # the same for a velocity q that decays as m does, which is Adam's where ε outweighs √v
    double state_decay  # ρ^k or β2^k, for k steps
    double rate_sum  # Ση
    double peak_travel  # the largest ratio of a step's travel to its η


cdef struct Gap:
    # The span of a gap, in float32 and in the form that the loops use.
    float l2_change, l1_shift
    float travel  # how far a velocity of 1 moves a weight, net of L2
    float pw, pp, m_decay, state_decay, epsilon, rate_sum
    float last_rate  # the η of the latest step
    float escape_speed  # L1 holds a weight at zero unless its velocity is above this


cdef inline Span compose(Span first, Span then) noexcept nogil:
    return Span(then.ww * first.ww + then.wp * first.pw, then.ww * first.wp + then.wp * first.pp,
                then.pw * first.ww + then.pp * first.pw, then.pw * first.wp + then.pp * first.pp,
                then.ww * first.wq + then.wq * first.qq, then.qq * first.qq,
                then.state_decay * first.state_decay, then.rate_sum + first.rate_sum,
                max(first.peak_travel, first.pp * then.peak_travel))


cdef inline double l1_shift_over(double rate_sum, double l1, double l2) noexcept nogil:
    return l1 * (-expm1(-l2 * rate_sum) / l2 if l1 > 0 and l2 > 0 else rate_sum)


cdef inline Gap gap_from(Span span, double epsilon, double l1, double l2, float last_rate) noexcept nogil:
    # Adam moves by m·Σ α·β1^j / (√v·√β2^j + ε). This ε makes one term exact for both √v ≫ ε and √v ≪ ε.
    if span.wp > 0 and span.wq > 0:
        epsilon = epsilon * span.wp / span.wq
    return Gap(f32(span.ww - 1), f32(l1_shift_over(span.rate_sum, l1, l2)), f32(span.wp), f32(span.pw),
               f32(span.pp), f32(span.qq), f32(span.state_decay), f32(epsilon), f32(span.rate_sum), last_rate,
               f32(l1 / max(span.peak_travel, f64(1e-30))))


cdef inline float after_gap(float w, float velocity, Gap gap) noexcept nogil:
    """The closed form for a weight with no L1."""
    return w + (w * gap.l2_change + velocity * gap.travel)


cdef inline float after_gap_with_l1(float w, float velocity, Gap gap) noexcept nogil:
    """The closed form for a weight with L1. It holds unless the weight `may_change_sign`."""
    cdef float moved = after_gap(w, velocity, gap)
    cdef float above = larger(moved - gap.l1_shift, f32(0))
    cdef float below = smaller(moved + gap.l1_shift, f32(0))
    return (above if w > f32(0) else f32(0)) + (below if w < f32(0) else f32(0))


cdef inline bint may_change_sign(float w, float velocity, Gap gap) noexcept nogil:
    """False if the weight cannot reach zero during the gap, or is too slow to leave zero again."""
    cdef float inward = smaller(velocity * gap.travel if w > f32(0) else -velocity * gap.travel, f32(0))
    cdef float closest = absolute(w + w * gap.l2_change) + inward - gap.l1_shift
    return (closest <= f32(0)) & (absolute(velocity) > gap.escape_speed)


cdef inline float after_idle_step(float w, float velocity, Step step, bint has_l2) noexcept nogil:
    """Replays one step from the velocity alone, which is much cheaper than running the rule."""
    w += velocity * step.travel
    return shrink(w, step.l2_change, step.l1_shift) if has_l2 else towards_zero(w, step.l1_shift)
