# XXH64, from its specification. It is inlined here because a call costs more than hashing a short value.

from libc.stdint cimport int64_t, uint64_t, uint8_t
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


cdef inline uint64_t after_word(uint64_t state, uint64_t word) noexcept nogil:
    return rotate(state ^ absorb(0, word), 27) * XXH_PRIME_1 + XXH_PRIME_4


cdef inline uint64_t after_half(uint64_t state, uint64_t half) noexcept nogil:
    return rotate(state ^ (half * XXH_PRIME_1), 23) * XXH_PRIME_2 + XXH_PRIME_3


cdef inline uint64_t after_byte(uint64_t state, uint64_t byte) noexcept nogil:
    return rotate(state ^ (byte * XXH_PRIME_5), 11) * XXH_PRIME_1


cdef inline uint64_t avalanche(uint64_t state) noexcept nogil:
    state = (state ^ (state >> 33)) * XXH_PRIME_2
    state = (state ^ (state >> 29)) * XXH_PRIME_3
    return state ^ (state >> 32)


cdef inline uint64_t chosen(bint condition, uint64_t yes, uint64_t no) noexcept nogil:
    return no ^ ((yes ^ no) & -<uint64_t>condition)


cdef inline uint64_t after_tail(uint64_t state, uint64_t word, uint64_t length) noexcept nogil:
    """Takes the word's first `length` bytes, up to 7. It has no branch, since lengths cannot be predicted."""
    cdef uint64_t i
    state = chosen(length & 4 != 0, after_half(state, word & 0xFFFFFFFFULL), state)
    word >>= 8 * (length & 4)
    for i in range(3):
        state = chosen(i < length & 3, after_byte(state, word >> 8 * i & 0xFF), state)
    return state


cdef inline uint64_t xxh64_of_word(uint64_t word, uint64_t length, uint64_t seed) noexcept nogil:
    """Of the word's first `length` bytes, up to 8. A loop over this can be vectorised."""
    cdef uint64_t state = seed + XXH_PRIME_5 + length
    return avalanche(chosen(length == 8, after_word(state, word), after_tail(state, word, length)))


cdef inline uint64_t before_tail(const char* at, int64_t length, uint64_t seed) noexcept nogil:
    """The state after all but the last `length` % 8 bytes."""
    cdef const char* end = at + length
    cdef uint64_t state = seed + XXH_PRIME_5
    if length >= 32:
        state = hash_stripes(at, length >> 5, seed)
        at = end - (length & 31)
    state += <uint64_t>length
    while end - at >= 8:
        state = after_word(state, word_at(at))
        at += 8
    return state


cdef inline uint64_t xxh64(const char* at, int64_t length, uint64_t seed) noexcept nogil:
    cdef uint64_t word = 0
    cdef int64_t i
    for i in range(length - 1, (length & ~7) - 1, -1):
        word = word << 8 | <uint8_t>at[i]
    return avalanche(after_tail(before_tail(at, length, seed), word, length & 7))


cdef enum:
    MOST_UNFINISHED = 64


cdef struct Hashes:
    # Hashes on their way to `out`. Most of the work on a short text is in its tail, so tails are done side by side.
    uint64_t* out
    int64_t unfinished
    uint64_t[MOST_UNFINISHED] states, tails, lengths


cdef inline void finish_hashes(Hashes* hashes) noexcept nogil:
    cdef int64_t i, count = hashes.unfinished
    for i in range(count):
        hashes.states[i] = avalanche(after_tail(hashes.states[i], hashes.tails[i], hashes.lengths[i]))
    memcpy(hashes.out, &hashes.states[0], 8 * count)
    hashes.out, hashes.unfinished = hashes.out + count, 0


cdef inline void add_hash(Hashes* hashes, const char* at, int64_t length, uint64_t seed) noexcept nogil:
    """It reads up to 8 bytes past the text."""
    cdef int64_t i = hashes.unfinished
    hashes.states[i], hashes.tails[i] = before_tail(at, length, seed), word_at(at + (length & ~7))
    hashes.lengths[i], hashes.unfinished = length & 7, i + 1
    if i + 1 == MOST_UNFINISHED:
        finish_hashes(hashes)
