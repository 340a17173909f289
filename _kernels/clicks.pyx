"""Draws click samples from a hidden logistic model."""

import numpy as np

from libc.math cimport exp, sqrt
from libc.stdint cimport int64_t, uint64_t

from portable.random_numbers cimport mix64, subkey

cdef double LOGIT_MEAN = -1.0, LOGIT_SPREAD = 3.0


cdef inline double unit(uint64_t bits) noexcept nogil:
    return <double><int64_t>(bits >> 11) / 9007199254740992.0


def draw_clicks(uint64_t stream, int64_t first, int64_t count, int64_t ids_per_sample, uint64_t rows):
    """Returns the ids and the labels of samples `first` to `first + count`, each a function of its number.

    A rank's octave is uniform, so rank r has a probability near 1/r. Hashes give a rank's id, and its weight.
    """
    out_ids, out_labels = np.empty(count * ids_per_sample, np.int64), np.empty(count, np.int64)
    cdef int64_t[::1] ids = out_ids, labels = out_labels
    cdef uint64_t octaves = int(rows).bit_length(), stream_key = subkey(0, stream), key, bits, octave, rank, row
    cdef double logit, scale = LOGIT_SPREAD * sqrt(12.0 / ids_per_sample)
    cdef int64_t i, j
    with nogil:
        for i in range(count):
            key = subkey(stream_key, first + i)
            logit = 0
            for j in range(ids_per_sample):
                bits = subkey(key, j)
                octave = ((bits >> 48) * octaves) >> 16
                rank = (1ULL << octave) | (bits & ((1ULL << octave) - 1))
                row = mix64(rank) % rows
                ids[i * ids_per_sample + j] = row
                # The commonest ids are in most samples: weights there would only shift the click rate.
                if octave >= octaves // 5:
                    logit += unit(subkey(1, row)) - 0.5
            labels[i] = unit(subkey(key, ids_per_sample)) * (1 + exp(-LOGIT_MEAN - scale * logit)) < 1
    return out_ids, out_labels
