# XXH64, from its specification. It is inlined here because a call costs more than hashing a short value.

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

cdef extern from * nogil:
    """
    #define XXH_PRIME_1 0x9E3779B185EBCA87ULL
    #define XXH_PRIME_2 0xC2B2AE3D27D4EB4FULL
    #define XXH_PRIME_3 0x165667B19E3779F9ULL
    #define XXH_PRIME_4 0x85EBCA77C2B2AE63ULL
    #define XXH_PRIME_5 0x27D4EB2F165667C5ULL
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    #error "keys are hashed from little-endian words"
    #endif
    """
    const uint64_t XXH_PRIME_1, XXH_PRIME_2, XXH_PRIME_3, XXH_PRIME_4, XXH_PRIME_5


cdef inline uint64_t rotate(uint64_t bits, int count) noexcept nogil:
    return (bits << count) | (bits >> (64 - count))


cdef inline uint64_t word_at(const char* at) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word


cdef inline uint64_t absorb(uint64_t lane, uint64_t word) noexcept nogil:
    return rotate(lane + word * XXH_PRIME_2, 31) * XXH_PRIME_1


cdef inline uint64_t hash_stripes(const char* at, int64_t stripes, uint64_t seed) noexcept nogil:
    cdef uint64_t[4] lane = [seed + XXH_PRIME_1 + XXH_PRIME_2, seed + XXH_PRIME_2, seed, seed - XXH_PRIME_1]
    cdef int64_t stripe, i
    for stripe in range(stripes):
        for i in range(4):
            lane[i] = absorb(lane[i], word_at(at + 32 * stripe + 8 * i))
    cdef uint64_t state = rotate(lane[0], 1) + rotate(lane[1], 7) + rotate(lane[2], 12) + rotate(lane[3], 18)
    for i in range(4):
        state = (state ^ absorb(0, lane[i])) * XXH_PRIME_1 + XXH_PRIME_4
    return state


cdef inline uint64_t xxh64(const char* at, int64_t length, uint64_t seed) noexcept nogil:
    cdef const char* end = at + length
    cdef uint64_t state = seed + XXH_PRIME_5
    cdef uint32_t half
    if length >= 32:
        state = hash_stripes(at, length >> 5, seed)
        at = end - (length & 31)
    state += <uint64_t>length
    while end - at >= 8:
        state = rotate(state ^ absorb(0, word_at(at)), 27) * XXH_PRIME_1 + XXH_PRIME_4
        at += 8
    if end - at >= 4:
        memcpy(&half, at, 4)
        state = rotate(state ^ (half * XXH_PRIME_1), 23) * XXH_PRIME_2 + XXH_PRIME_3
        at += 4
    while at < end:
        state = rotate(state ^ (<uint8_t>at[0] * XXH_PRIME_5), 11) * XXH_PRIME_1
        at += 1
    state = (state ^ (state >> 33)) * XXH_PRIME_2
    state = (state ^ (state >> 29)) * XXH_PRIME_3
    return state ^ (state >> 32)
