include "random_numbers.py"


cdef inline float random_unit(uint64_t key, uint32_t position) noexcept nogil:
    """Uniform on the open interval (0, 1)."""
    return (<float><int32_t>(random_bits(key, position) >> 9) + f32(0.5)) * f32(1.0 / 8388608)
