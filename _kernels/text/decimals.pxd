# Decimal text to numbers. The text must end in a byte that is no part of a number, as `bytes` do.

from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport strtod, strtof
from libc.string cimport memcpy

from common.intrinsics cimport trailing_zeros

cdef enum:
    LARGEST_POWER = 64
    MANTISSA_DIGITS = 19  # what 64 bits hold

cdef extern from * nogil:
    """
    #define DECADE(d) 1e##d##0, 1e##d##1, 1e##d##2, 1e##d##3, 1e##d##4, 1e##d##5, 1e##d##6, 1e##d##7, 1e##d##8, 1e##d##9
    static const double POWERS_OF_TEN[] = {DECADE(0), DECADE(1), DECADE(2), DECADE(3), DECADE(4), DECADE(5), DECADE(6)};
    """
    const double* POWERS_OF_TEN


cdef inline bint is_digit(char byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef inline const char* read_digits(const char* at, uint64_t* number) noexcept nogil:
    """Appends digits to `number`, which wraps round if there are too many."""
    cdef uint64_t total = number[0]
    while is_digit(at[0]):
        total = total * 10 + <uint8_t>(at[0] - c'0')
        at += 1
    number[0] = total
    return at


cdef extern from "Python.h" nogil:
    bint PY_LITTLE_ENDIAN


cdef inline uint64_t digit_values(const char* at) noexcept nogil:
    """Eight bytes, of which each digit has become its value."""
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word ^ 0x3030303030303030ULL


cdef inline uint64_t above_nine(uint64_t word) noexcept nogil:
    """Marks the first byte that is no digit's value, and perhaps later ones."""
    return ((word + 0x7676767676767676ULL) | word) & 0x8080808080808080ULL


cdef inline uint64_t join_digits(uint64_t word) noexcept nogil:
    """Joins neighbours: into pairs of digits, fours and the whole."""
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
    return (word * 10000 + (word >> 32)) & 0xFFFFFFFFULL


cdef inline const char* read_whole(const char* at, const char* end, uint64_t* number) noexcept nogil:
    """Reads digits, the first eight at once: a loop would mispredict its end whenever the length changes."""
    cdef uint64_t word, others
    cdef int length
    number[0] = 0
    if not PY_LITTLE_ENDIAN or end - at < 8:
        return read_digits(at, number)
    word = digit_values(at)
    others = above_nine(word)
    length = trailing_zeros(others) >> 3 if others else 8
    if length == 0:
        return at
    number[0] = join_digits(word << (64 - 8 * length))  # The shift puts zeros in front.
    return at + length if length < 8 else read_digits(at + 8, number)


cdef inline const char* read_double(const char* start, double* number) noexcept nogil:
    """Reads a decimal to within two units in the last place. Returns its end, or NULL if there is none."""
    cdef const char* first = start + (start[0] == c'-' or start[0] == c'+')
    cdef uint64_t mantissa = 0, written = 0
    cdef const char* at = read_digits(first, &mantissa)
    cdef const char* mark
    cdef int64_t digits = at - first, exponent = 0
    cdef char* end
    cdef double size
    if at[0] == c'.':
        mark = at + 1
        at = read_digits(mark, &mantissa)
        exponent = mark - at
        digits -= exponent
    if digits == 0:
        return NULL
    if at[0] == c'e' or at[0] == c'E':
        mark = at + 1 + (at[1] == c'-' or at[1] == c'+')
        at = read_digits(mark, &written)
        if at == mark:
            return NULL
        if at - mark > 9:
            written = 1000000000
        exponent += -<int64_t>written if (mark - 1)[0] == c'-' else <int64_t>written
    while digits > MANTISSA_DIGITS and (first[0] == c'0' or first[0] == c'.'):
        digits -= first[0] == c'0'
        first += 1
    if digits > MANTISSA_DIGITS or exponent < -LARGEST_POWER or exponent > LARGEST_POWER:
        number[0] = strtod(start, &end)
        return at if end == at else NULL
    size = <double>mantissa
    size = size / POWERS_OF_TEN[-exponent] if exponent < 0 else size * POWERS_OF_TEN[exponent]
    number[0] = -size if start[0] == c'-' else size
    return at


cdef inline const char* read_float(const char* start, float* number) noexcept nogil:
    """Reads a decimal, correctly rounded. Returns its end, or NULL unless it is a finite float32."""
    cdef double close
    cdef uint64_t bits
    cdef char* end
    cdef const char* at = read_double(start, &close)
    if at == NULL:
        return NULL
    # The double's small error can change the float only if the 29 bits that rounding drops are near a tie.
    memcpy(&bits, &close, 8)
    if <uint32_t>((bits & 0x1FFFFFFFU) - 0x0FFFFFF8U) > 16 and (FLT_MIN <= fabs(close) <= FLT_MAX or close == 0):
        number[0] = <float>close
        return at
    number[0] = strtof(start, &end)
    return at if end == at and fabs(number[0]) <= FLT_MAX else NULL
