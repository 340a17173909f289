"""Merges the histograms of scores from which AUC is found."""

import numpy as np

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from common.intrinsics cimport leading_zeros


def merged(const int64_t[::1] bins, const double[:, :] weights, const int64_t[::1] other_bins,
           const double[:, :] other_weights, int doublings, Py_ssize_t most_bins):
    """Returns the bins, the two rows of weights and the doublings of both histograms together.

    Bins ascend, and may repeat. They double in width from `doublings` on, until at most `most_bins` are left.
    """
    cdef Py_ssize_t i = 0, j = 0, k, used, count = bins.shape[0] + other_bins.shape[0], boundaries = 0
    joined_bins, joined_weights = np.empty(count, np.int64), np.empty((2, count))
    cdef int64_t[::1] out = joined_bins
    cdef double[:, ::1] totals = joined_weights
    cdef Py_ssize_t by_highest_bit[64]  # the neighbours that differ there and no higher
    cdef const double* source
    cdef bint is_own
    cdef int bit
    if not count:
        return joined_bins, joined_weights, doublings
    with nogil:
        # No loop here branches on the bins, which cannot be predicted.
        while i < bins.shape[0] and j < other_bins.shape[0]:
            is_own = bins[i] <= other_bins[j]
            out[i + j] = min(bins[i], other_bins[j])
            for k in range(2):
                source = <double*>(&weights[k, i] if is_own else &other_weights[k, j])
                totals[k, i + j] = source[0]
            i, j = i + is_own, j + (not is_own)
        for k in range(i, bins.shape[0]):
            out[j + k], totals[0, j + k], totals[1, j + k] = bins[k], weights[0, k], weights[1, k]
        for k in range(j, other_bins.shape[0]):
            out[i + k], totals[0, i + k], totals[1, i + k] = other_bins[k], other_weights[0, k], other_weights[1, k]

        memset(by_highest_bit, 0, sizeof(by_highest_bit))
        for k in range(1, count):
            by_highest_bit[63 - leading_zeros((out[k] ^ out[k - 1]) | 1)] += out[k] != out[k - 1]
        for bit in range(63, doublings - 1, -1):
            boundaries += by_highest_bit[bit]
            if boundaries >= most_bins:
                doublings = bit + 1
                break

        used = add_up(&out[0], &totals[0, 0], &totals[1, 0], count, ~((1ULL << doublings) - 1))
    return joined_bins[:used], joined_weights[:, :used], doublings


cdef Py_ssize_t add_up(int64_t* bins, double* negatives, double* positives, Py_ssize_t count,
                       uint64_t mask) noexcept nogil:
    """Joins, in place, the neighbours that are equal under the mask. Returns how many bins are left."""
    cdef Py_ssize_t k, at = 0
    cdef int64_t name, previous = bins[0] & mask
    cdef double negative = 0, positive = 0, kept
    for k in range(count):
        name = bins[k] & mask
        at, kept = at + (name != previous), name == previous
        negative, positive = kept * negative + negatives[k], kept * positive + positives[k]
        bins[at], negatives[at], positives[at], previous = name, negative, positive, name
    return at + 1
