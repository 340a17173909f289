# The scalar formulas that the rules in rules.pxi are made of.

from common.intrinsics cimport f32, larger, root, smaller


cdef inline float clamp(float value, float limit) noexcept nogil:
    return smaller(larger(value, -limit), limit)


cdef inline float blend(float old, float new, float keep, float one_minus_keep) noexcept nogil:
    return keep * old + one_minus_keep * new


cdef inline (float, float) momentum_step(float w, float m, float descent, float momentum,
                                         bint nesterov) noexcept nogil:
    """`descent` is η·r·g: the move that the rule would make with no velocity."""
    m = momentum * m - descent
    return w + (momentum * m - descent if nesterov else m), m


cdef inline float inverse_root(float squares, float epsilon) noexcept nogil:
    """The rate r of Adagrad, and of the rules that decay its sum."""
    return f32(1) / root(squares + epsilon)


cdef inline float rowwise_rate(float squares, float epsilon) noexcept nogil:
    return f32(1) / (root(squares) + epsilon)


cdef inline float adam_velocity(float m, float v, float epsilon) noexcept nogil:
    return -m / (root(v) + epsilon)


cdef inline float adamax_velocity(float m, float u) noexcept nogil:
    return f32(0) if u == f32(0) else -m / u


cdef inline (float, float) ftrl_step(float w, float z, float n, float g, float rate) noexcept nogil:
    cdef float grown = n + g * g
    return z + g - w * (root(grown) - root(n)) / rate, grown


cdef inline float ftrl_weight(float z, float n, float rate, float l1, float l2) noexcept nogil:
    return (clamp(z, l1) - z) * rate / (f32(1) + root(n) + l2 * rate)


cdef inline float ftrl_start(float w, float rate, float l1, float l2) noexcept nogil:
    """The z for which `ftrl_weight` gives w while n is 0."""
    cdef float sign = f32(1) if w > f32(0) else f32(-1) if w < f32(0) else f32(0)
    return -w * (f32(1) / rate + l2) - l1 * sign


cdef inline float towards_zero(float w, float l1_shift) noexcept nogil:
    """Moves the weight towards zero, and stops there."""
    return w - clamp(w, l1_shift)


cdef inline float shrink(float w, float l2_change, float l1_shift) noexcept nogil:
    """L2 scales by 1 + l2_change, then L1 shifts towards zero.

    `l2_change` comes without the 1, beside which float32 would lose most of it.
    """
    return towards_zero(w + w * l2_change, l1_shift)


cdef inline float exp_decay(float x) noexcept nogil:
    """Returns expm1(−x) for x ≥ 0. Unlike libm's, it vectorises, and rounds alike everywhere."""
    cdef float y = smaller(x, f32(18)) * f32(-1.0 / 32)
    cdef float tail = f32(1.0 / 120) + y * (f32(1.0 / 720) + y * (f32(1.0 / 5040) + y * f32(1.0 / 40320)))
    y = y + y * y * (f32(0.5) + y * (f32(1.0 / 6) + y * (f32(1.0 / 24) + y * tail)))
    # Five doublings, by expm1(2y) = expm1(y)·(expm1(y) + 2).
    y = y * (y + f32(2))
    y = y * (y + f32(2))
    y = y * (y + f32(2))
    y = y * (y + f32(2))
    return y * (y + f32(2))


cdef inline float slight_decay(float x) noexcept nogil:
    """`exp_decay` for x up to 1/16, where a short series needs no doublings."""
    cdef float square = x * x
    return square * ((f32(0.5) - x * f32(1.0 / 6)) + square * (f32(1.0 / 24) - x * f32(1.0 / 120))) - x


cdef inline bint decays_slightly(float squares, float rate_sum, float l2) noexcept nogil:
    """Whether `slight_decay` will do. Adagrad's rate is at most 1/√A, so this needs no root."""
    cdef float least_root = f32(16) * rate_sum * l2
    return (squares == f32(0)) | (squares >= least_root * least_root)


cdef inline (float, float) penalty_flow(float squares, float rate, float rate_sum, float l1, float l2,
                                        bint is_slight) noexcept nogil:
    """The `l2_change` and `l1_shift` of an Adagrad rule over steps whose η add up to `rate_sum`."""
    cdef float duration = rate * rate_sum if squares > f32(0) else f32(0)
    if l2 == f32(0):
        return f32(0), duration * l1
    cdef float slight = slight_decay(duration * l2)
    cdef float l2_change = slight if is_slight else exp_decay(duration * l2)
    return l2_change, -l2_change * (l1 / l2)
