# Numbers to decimal text. Each function may write up to DIGITS_SLACK bytes beyond the end that it returns.

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

cdef enum:
    DIGITS_SLACK = 24

cdef extern from * nogil:
    """
    #define TENS(d) #d "0" #d "1" #d "2" #d "3" #d "4" #d "5" #d "6" #d "7" #d "8" #d "9"
    static const char PAIRS[] = TENS(0) TENS(1) TENS(2) TENS(3) TENS(4) TENS(5) TENS(6) TENS(7) TENS(8) TENS(9);
    static const uint64_t TENS_POWERS[] = {
        1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19};
    """
    const char* PAIRS
    const uint64_t* TENS_POWERS
    ctypedef unsigned long long uint128_t "unsigned __int128"
    int leading_zeros "__builtin_clzll"(uint64_t)


cdef inline void write_eight(uint32_t number, char* at) noexcept nogil:
    cdef uint32_t high = number // 10000, low = number % 10000
    memcpy(at, PAIRS + 2 * (high // 100), 2)
    memcpy(at + 2, PAIRS + 2 * (high % 100), 2)
    memcpy(at + 4, PAIRS + 2 * (low // 100), 2)
    memcpy(at + 6, PAIRS + 2 * (low % 100), 2)


cdef inline char* write_decimal(bint negative, uint64_t size, int decimals, char* at) noexcept nogil:
    """`size` divided by ten to the power of `decimals`, which is at most 23."""
    cdef char[2 * DIGITS_SLACK] digits
    cdef int count = (64 - leading_zeros(size | 1)) * 1233 >> 12  # 1233 / 4096 is log10(2).
    count = max(count + (size >= TENS_POWERS[count]), decimals + 1)
    if size < 100000000:
        memset(digits, c'0', 16)
    else:
        write_eight(size // 10000000000000000ULL, digits)
        write_eight(size // 100000000 % 100000000, digits + 8)
    write_eight(size % 100000000, digits + 16)
    at[0] = c'-'
    at += negative
    memcpy(at, digits + DIGITS_SLACK - count, DIGITS_SLACK)
    at += count - decimals
    if not decimals:
        return at
    at[0] = c'.'
    memcpy(at + 1, digits + DIGITS_SLACK - decimals, DIGITS_SLACK)
    return at + 1 + decimals


cdef inline bint has_short_form(double number) noexcept nogil:
    """Whether `write_fraction` takes it. No program writes such a number with an exponent."""
    return (fabs(number) >= 1e-4) & (fabs(number) < 1e9)


cdef struct Candidates:
    uint64_t low, high  # The digits above the first, up to the second, read back as the number.
    uint64_t twice  # the number's own digits, doubled and rounded down
    int decimals


cdef inline bint drop_digits(Candidates* left, int count, uint64_t power) noexcept nogil:
    """Unless no candidate would be left."""
    if left.low // power == left.high // power:
        return False
    left[0] = Candidates(left.low // power, left.high // power, left.twice // power, left.decimals - count)
    return True


cdef inline char* write_fraction(double number, bint single, char* at) noexcept nogil:
    """The shortest decimal that reads back as this double, or as this float32. Of several, the nearest."""
    cdef uint64_t bits, mantissa, low, high, nearest
    memcpy(&bits, &number, 8)
    cdef int exponent = (bits >> 52 & 0x7FF) - 1023, precision = 23 if single else 52
    # These many decimals give it 17 digits or more, or for a float32 9, which always suffice.
    cdef int decimals = (8 if single else 16) - (exponent * 1233 >> 12), shift = precision - exponent + 2
    mantissa = (bits & (1ULL << 52) - 1 | 1ULL << 52) >> (52 - precision)
    # In units of a quarter of its last bit, times the power of ten, so that all is exact.
    cdef uint128_t power = <uint128_t>TENS_POWERS[decimals >> 1] * TENS_POWERS[decimals - (decimals >> 1)]
    cdef uint128_t exact = 4 * mantissa * power
    low = (exact - (power if mantissa == 1ULL << precision else 2 * power)) >> shift
    high = (exact + 2 * power) >> shift
    cdef uint64_t twice = exact >> (shift - 1)
    cdef bint is_exact = (<uint128_t>twice << (shift - 1)) == exact
    cdef Candidates left = Candidates(low, high, twice, decimals)
    if drop_digits(&left, 4, 10000):  # This spares most of the steps for a short fraction.
        drop_digits(&left, 8, 100000000)
    while drop_digits(&left, 1, 10):
        pass
    cdef bint is_tie = is_exact & (left.twice * TENS_POWERS[decimals - left.decimals] == twice)
    nearest = (left.twice >> 1) + (left.twice & 1 & ((not is_tie) | left.twice >> 1))  # Ties go to even.
    return write_decimal(number < 0, min(max(nearest, left.low + 1), left.high), left.decimals, at)
