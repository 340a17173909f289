# Activations and other loops over one run of values.

from common.intrinsics cimport bits_of, const_lanes, f32, float_of, lanes, larger, smaller

cdef enum:
    LINEAR, TANH, STANH, SIGMOID, RELU, BRELU, SOFTMAX


cdef inline float _exp_minus(float x, float less) noexcept nogil:
    """e^x − less for |x| ≤ 87, accurate near x = 0 when `less` is 1. Unlike libm's, it vectorises."""
    cdef float rounded = x * f32(1.4426950408889634) + f32(12582912)  # the low bits are now round(x / ln 2)
    cdef float n = rounded - f32(12582912)
    cdef float power = float_of((bits_of(rounded) + 127U) << 23)
    cdef float r = x - n * f32(0.693359375) + n * f32(2.12194440e-4)
    cdef float r2 = r * r
    cdef float tail = f32(1.0 / 24) + r * f32(1.0 / 120) + r2 * (f32(1.0 / 720) + r * f32(1.0 / 5040))
    return power * (r + r2 * (f32(0.5) + r * f32(1.0 / 6) + r2 * tail)) + (power - less)


cdef inline float _clamp(float x, float low, float high) noexcept nogil:
    return smaller(larger(x, low), high)


cdef inline void _tanh(lanes x, Py_ssize_t count, float inner, float outer) noexcept nogil:
    """outer·tanh(inner·x). Short loops overlap their iterations better than one long one."""
    cdef Py_ssize_t i
    for i in range(count):
        x[i] = _clamp(x[i] * (inner + inner), -20, 20)
    for i in range(count):
        x[i] = _exp_minus(x[i], 1)
    for i in range(count):
        x[i] = outer * (x[i] / (x[i] + f32(2)))


cdef inline void _add(lanes total, const_lanes x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        total[j] += x[j]


cdef inline void _copy(lanes target, const_lanes source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        target[j] = source[j]


cdef inline void _apply(lanes x, Py_ssize_t count, int activation) noexcept nogil:
    cdef Py_ssize_t i
    if activation == TANH:
        _tanh(x, count, 1, 1)
    elif activation == STANH:
        _tanh(x, count, f32(2.0 / 3), f32(1.7159))
    elif activation == SIGMOID:
        for i in range(count):
            x[i] = f32(1) / _exp_minus(-_clamp(x[i], -40, 13), -1)
    elif activation == RELU:
        for i in range(count):
            x[i] = larger(x[i], 0)
    elif activation == BRELU:
        for i in range(count):
            x[i] = _clamp(x[i], 0, 24)


cdef inline void _apply_slope(lanes d, const_lanes y, Py_ssize_t count, int activation) noexcept nogil:
    """Multiplies `d` by the activation's slope where it gave `y`."""
    cdef Py_ssize_t i
    if activation == TANH:
        for i in range(count):
            d[i] *= f32(1) - y[i] * y[i]
    elif activation == STANH:
        for i in range(count):
            d[i] *= f32(2 * 1.7159 / 3) - f32(2 / 1.7159 / 3) * y[i] * y[i]
    elif activation == SIGMOID:
        for i in range(count):
            d[i] *= y[i] * (f32(1) - y[i])
    elif activation == RELU:
        for i in range(count):
            d[i] = d[i] if y[i] > f32(0) else f32(0)
    elif activation == BRELU:
        for i in range(count):
            d[i] = d[i] if (y[i] > f32(0)) & (y[i] < f32(24)) else f32(0)


cdef inline float _total(const_lanes x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    cdef float total = 0
    for j in range(count):
        total += x[j]
    return total
