"""Sums of scrambled values, one for each row. Saved models hold them, so they must not change."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

ctypedef fused index:
    int32_t
    int64_t

cdef uint64_t ODD = 0x9E3779B97F4A7C15


cdef inline uint64_t scrambled(double value, uint64_t column) noexcept nogil:
    """Zero stays zero, so that dense and sparse rows agree."""
    cdef uint64_t bits
    value += 0.0  # which makes -0 into 0
    memcpy(&bits, &value, 8)
    # A transformer's last bits can depend on the batch, so 16 of them are rounded away.
    bits = ((bits + (1 << 15)) >> 16) * (2 * column + 1) * ODD
    bits = (bits ^ (bits >> 31)) * ODD
    return (bits ^ (bits >> 31)) * ODD


def of_dense(const double[:, :] X, uint64_t first_column):
    cdef uint64_t[::1] keys = np.zeros(X.shape[0], np.uint64)
    cdef uint64_t key
    cdef int64_t i, j
    with nogil:
        for i in range(X.shape[0]):
            key = 0
            for j in range(X.shape[1]):
                key += scrambled(X[i, j], first_column + j)
            keys[i] = key
    return keys.base


def of_sparse(
    const double[:] values, const index[:] columns, const index[:] indptr, const int64_t[:] rows
):
    cdef uint64_t[::1] keys = np.zeros(rows.shape[0], np.uint64)
    cdef uint64_t key
    cdef int64_t i, p
    with nogil:
        for i in range(rows.shape[0]):
            key = 0
            for p in range(indptr[rows[i]], indptr[rows[i] + 1]):
                key += scrambled(values[p], columns[p])
            keys[i] = key
    return keys.base
