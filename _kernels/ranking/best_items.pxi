# Scores every item for some users, and keeps the best of each user in a heap. No more than a tile of scores exists.

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t

from common.intrinsics cimport const_lanes, f32, lanes, line_start, trailing_zeros
from common.parallel cimport ceil_divide, run_parts, share_start, team_for
from dense.vectors cimport LANES, nonzero_bits, vector

include "dense/panels.pxi"

cdef enum:
    MASK_BITS = 64  # items are compared with a user's worst this many at a time
    TILE_USERS = 24  # Their scores stay in the first cache.
    GROUP_USERS = 384  # share each reading of the items from memory

ITEM_PADDING = MASK_BITS


cdef struct Heap:
    # The root is the worst: the lowest score, and of equal ones the latest item.
    float* scores
    int64_t* places


cdef inline bint is_worse(float score, int64_t place, float other, int64_t other_place) noexcept nogil:
    return (score < other) | ((score == other) & (place > other_place))


cdef inline void replace_root(Heap heap, Py_ssize_t size, float score, int64_t place) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += is_worse(heap.scores[child + 1], heap.places[child + 1], heap.scores[child], heap.places[child])
        if not is_worse(heap.scores[child], heap.places[child], score, place):
            break
        heap.scores[at], heap.places[at] = heap.scores[child], heap.places[child]
        at, child = child, 2 * child + 1
    heap.scores[at], heap.places[at] = score, place


cdef void sort_best_first(Heap heap, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t last
    cdef float score
    cdef int64_t place
    for last in range(size - 1, 0, -1):
        score, place = heap.scores[last], heap.places[last]
        heap.scores[last], heap.places[last] = heap.scores[0], heap.places[0]
        replace_root(heap, last, score, place)


cdef inline uint64_t better_than(const_lanes products, const_lanes biases, float worst) noexcept nogil:
    """A bit for each of MASK_BITS items."""
    cdef float flags[MASK_BITS]
    cdef uint64_t mask = 0
    cdef Py_ssize_t j
    for j in range(MASK_BITS):
        flags[j] = f32(1) if products[j] + biases[j] > worst else f32(0)
    for j in range(MASK_BITS // LANES):
        mask |= nonzero_bits((<vector*>flags)[j]) << (j * LANES)
    return mask


cdef struct Search:
    const float* users  # `stride` values apart
    Py_ssize_t user_count, stride, width
    const float* panels
    const float* biases  # −infinity for the padding
    Py_ssize_t item_count  # with the padding
    const int32_t* excluded
    int64_t* cursors  # of each user, the first excluded place that the search has yet to pass
    const int64_t* ends
    Heap best
    Py_ssize_t top
    float* scratch


cdef inline Heap heap_of(const Search* search, Py_ssize_t user) noexcept nogil:
    return Heap(search.best.scores + user * search.top, search.best.places + user * search.top)


cdef inline void offer(const Search* search, Py_ssize_t user, const float* products, Py_ssize_t first) noexcept nogil:
    """Offers a user the MASK_BITS items from place `first` on."""
    cdef Heap heap = heap_of(search, user)
    cdef uint64_t mask = better_than(products, search.biases + first, heap.scores[0])
    cdef int64_t place, cursor
    cdef float score
    while mask:
        place, cursor = first + trailing_zeros(mask), search.cursors[user]
        mask &= mask - 1
        while cursor < search.ends[user] and search.excluded[cursor] < place:
            cursor += 1
        search.cursors[user], score = cursor, products[place - first] + search.biases[place]
        if score > heap.scores[0] and (cursor == search.ends[user] or search.excluded[cursor] != place):
            replace_root(heap, search.top, score, place)


cdef void search_group(const Search* search, Py_ssize_t first, Py_ssize_t stop, float* tile) noexcept nogil:
    cdef Py_ssize_t block, user, row, rows, stride = search.stride
    for block in range(search.item_count // MASK_BITS):
        user = first
        while user < stop:
            rows = min(TILE_USERS, stop - user)
            multiply_by_panels(tile, search.users + user * stride, rows, stride,
                               search.panels + block * MASK_BITS * search.width, search.width, MASK_BITS)
            for row in range(rows):
                offer(search, user + row, tile + row * stride, block * MASK_BITS)
            user += rows
    for user in range(first, stop):
        sort_best_first(heap_of(search, user), search.top)


cdef void search_part(const void* given, int index, int count) noexcept nogil:
    cdef const Search* search = <const Search*>given
    cdef Py_ssize_t first = share_start(search.user_count, index, count)
    cdef Py_ssize_t stop = share_start(search.user_count, index + 1, count)
    while first < stop:
        search_group(search, first, min(first + GROUP_USERS, stop), search.scratch + index * TILE_USERS * search.stride)
        first += GROUP_USERS


def item_panels(vectors):
    """The form that `best_items` reads, of a whole number of ITEM_PADDING items."""
    return as_panels(vectors.T)


def best_items(users, const float[::1] panels, const float[::1] biases, const int32_t[::1] excluded, begins,
               const int64_t[::1] ends, Py_ssize_t top, int threads):
    """Each user's `top` places and their scores, best first, and then −1 and −infinity if items run out.

    A user's places in excluded[begin:end] ascend. There is at least one user, and one excluded place.
    """
    cdef Py_ssize_t count = len(users), width = users.shape[1], stride = ceil_divide(max(width, MASK_BITS), 16) * 16
    cdef int team = min(count, team_for(count * biases.shape[0], threads))
    places, scores = np.full((count, top), -1, np.int64), np.full((count, top), -np.inf, np.float32)
    cdef const float[:, ::1] rows = np.pad(users, ((0, 0), (0, stride - width)))
    cdef int64_t[:, ::1] place_view = places
    cdef float[:, ::1] score_view = scores
    cdef int64_t[::1] cursors = begins.copy()
    cdef float[::1] scratch = np.empty(team * TILE_USERS * stride + 16, np.float32)
    cdef Search search = Search(&rows[0, 0], count, stride, width, &panels[0], &biases[0], biases.shape[0],
                                &excluded[0], &cursors[0], &ends[0], Heap(&score_view[0, 0], &place_view[0, 0]), top,
                                <float*>line_start(&scratch[0]))
    run_parts(search_part, &search, team)
    return places, scores
