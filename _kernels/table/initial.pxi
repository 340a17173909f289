# Initial values. They use no libm, so that they vectorise and are the same on every machine.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.intrinsics cimport bits_of, f32, float_of, root
from common.parallel cimport run_sized, share_start, team_for
from portable.random_numbers cimport random_unit, subkey


cdef inline float unit_log(float x) noexcept nogil:
    cdef uint32_t shifted = bits_of(x) - 0x3F3504F3U  # splits x into 2^exponent times [√½, √2)
    cdef float exponent = <float>(<int32_t>shifted >> 23)
    cdef float mantissa = float_of((shifted & 0x7FFFFF) + 0x3F3504F3U)
    cdef float s = (mantissa - f32(1)) / (mantissa + f32(1))
    cdef float q = s * s
    return exponent * f32(0.6931471805599453) + s * (f32(2) + q * (f32(2.0 / 3) + q * (f32(0.4) + q * f32(2.0 / 7))))


cdef inline float quarter_sine(float x) noexcept nogil:
    """For |x| ≤ π/2."""
    cdef float q = x * x
    return x + x * q * (f32(-1.0 / 6) + q * (f32(1.0 / 120) + q * (f32(-1.0 / 5040) + q * f32(1.0 / 362880))))


cdef inline float random_normal(uint64_t key, uint32_t position) noexcept nogil:
    """Box and Muller's transform. Half a circle gives its sine the same distribution as a whole one."""
    cdef float radius = root(f32(-2) * unit_log(random_unit(key, 2 * position)))
    return radius * quarter_sine((random_unit(key, 2 * position + 1) - f32(0.5)) * f32(3.141592653589793))


cdef struct Drawing:
    float* values
    const int64_t* rows
    Py_ssize_t count, width
    uint64_t key
    bint uniform
    float mean, spread


cdef inline float draw(const Drawing* drawing, uint64_t key, uint32_t column) noexcept nogil:
    if drawing.uniform:
        return drawing.mean + drawing.spread * (f32(2) * random_unit(key, column) - f32(1))
    return drawing.mean + drawing.spread * random_normal(key, column)


cdef void draw_part(const void* task, int index, int count) noexcept nogil:
    cdef Drawing drawing = (<const Drawing*>task)[0]
    cdef Py_ssize_t i, start = share_start(drawing.count, index, count), stop = share_start(drawing.count, index + 1, count)
    cdef uint32_t j
    cdef uint64_t key
    cdef float* row
    if drawing.width < 8:  # too narrow to fill a vector, so go down the columns
        for j in range(<uint32_t>drawing.width):
            for i in range(start, stop):
                drawing.values[i * drawing.width + j] = draw(&drawing, subkey(drawing.key, drawing.rows[i]), j)
        return
    for i in range(start, stop):
        key, row = subkey(drawing.key, drawing.rows[i]), drawing.values + i * drawing.width
        for j in range(<uint32_t>drawing.width):
            row[j] = draw(&drawing, key, j)


def draw_rows(float[:, ::1] out, const int64_t[::1] rows, uint64_t key, bint uniform, float mean, float spread,
              int threads):
    """Fills out[i] with values that depend only on `key` and rows[i]."""
    if not rows.shape[0]:
        return
    cdef Drawing drawing = Drawing(&out[0, 0], &rows[0], rows.shape[0], out.shape[1], key, uniform, mean, spread)
    cdef Py_ssize_t elements = 4 * drawing.count * drawing.width  # a draw is dear
    run_sized(draw_part, &drawing, team_for(elements, threads), elements)
