"""The Andersen-Chung-Lang push and the choice of each row's k largest estimates.

Probability mass is a fixed-point integer, of 64 bits or, where the caller finds that enough, of 32.
Sums are then exact, rounding only ever loses mass, and every machine gets the same bits.
"""

cimport cython
from libc.float cimport FLT_MIN
from libc.math cimport fabs, fabsf
from libc.stdint cimport INT32_MAX, UINT64_MAX, int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memmove, memset
from simd cimport LANES, has_avx2, has_avx512, iless, isplat, ivec, prefetch

import numpy as np

cdef extern from "sift.h" nogil:
    const bint CAN_SIFT
    uint32_t are_at_least(const int32_t* keys, int32_t bound)
    uint32_t are_even(int width, const void* items)
    uint32_t reach_zero(int width, const void* items, const void* shares)
    int compress(int width, void* out, const void* items, uint32_t mask)

cdef enum:
    STRIDE = 16  # items copied or compared at once, however few are left
    CACHED_NODES = 65536  # below this, prefetching costs more than it saves

include "edges.pxi"
include "largest.pxi"
include "walk.pxi"


def instruction_sets():
    """The kernel builds that this CPU runs, fastest first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2() + ["baseline"]


cdef int64_t twin_row(
    Walk* walk, const int32_t* shared_nodes, int64_t shared, int64_t k, int32_t source, float own
) noexcept nogil:
    """Put one twin's row into `queue` (nodes) and `targets` (keys), from the `shared` nodes and their `keys`."""
    cdef const int32_t* shared_keys = walk.keys
    cdef int32_t* nodes = walk.queue
    cdef int32_t* keys = walk.targets
    cdef int64_t i
    for i in range(shared):
        nodes[i], keys[i] = shared_nodes[i], shared_keys[i] * (shared_nodes[i] != source)
    nodes[shared], (<float*>keys)[shared] = source, own
    return keep_largest(keys, nodes, shared + 1, k, <int32_t*>walk.before)


cdef void write_row(
    Walk* walk, int32_t* keys, int32_t* nodes, int64_t size, int32_t source, const double* scale,
    int32_t* indices, float* scores,
) noexcept nogil:
    cdef int64_t* pairs = sort_by_node(keys, nodes, size, <int64_t*>walk.before, <int64_t*>walk.shares)
    cdef int64_t i
    for i in range(size):
        indices[i], (<int32_t*>scores)[i] = <int32_t>(pairs[i] >> 32), <int32_t>pairs[i]
    if scale != NULL:
        for i in range(size):
            if indices[i] != source:
                scores[i] = <float>(scores[i] * (scale[source] / scale[indices[i]]))


cdef class Pusher:
    """One thread's scratch for one graph, alpha and eps. Discard it after an exception.

    `indptr` (n + 1,), `indices` (edges,) and `weights` (edges,) or None are a validated CSR matrix
    with sorted, distinct columns, and `out_weights` (n,) its row sums if it has weights. `compact`
    asks for 32-bit mass, which needs a graph without weights and an eps far above 2^-30 / alpha.
    """

    cdef Walk walk
    cdef object arrays
    cdef bint compact
    cdef readonly double alpha, eps
    cdef int64_t chosen  # the length of the last walk's row

    # During `rows`, if sources number the rows of a matrix of seed sets.
    cdef const int64_t[::1] seed_indptr
    cdef const int32_t[::1] seed_nodes
    cdef const double[::1] seed_shares
    cdef const float[::1] factors  # during `rows`, for related nodes

    def __init__(
        self, const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] weights,
        const double[::1] out_weights, double alpha, double eps, bint compact,
    ):
        cdef Walk* walk = &self.walk
        self.compact = compact
        walk.whole = even(alpha * 2.0**30) if compact else even(2.0**61)
        walk.unit = 2.0**-30 if compact else alpha / walk.whole
        walk.threshold = even(eps * walk.whole)
        walk.degree_cap = walk.whole // walk.threshold + 1
        self.prepare(indptr, indices, weights, out_weights, alpha, eps)

    cdef prepare(
        self, const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] weights,
        const double[::1] out_weights, double alpha, double eps,
    ):
        cdef Walk* walk = &self.walk
        cdef int64_t nodes = indptr.shape[0] - 1
        cdef bint compact = self.compact
        self.alpha, self.eps = alpha, eps
        walk.indptr = &indptr[0]
        walk.edges = indices.shape[0]
        if walk.edges:
            walk.indices = &indices[0]
        if weights is not None:
            walk.weights, walk.out_weights = &weights[0], &out_weights[0]
        walk.distant = nodes > CACHED_NODES
        walk.onward = 1 - alpha
        reserve(walk, 4 * BATCH + STRIDE)

        cdef unsigned char[::1] slack = np.empty((nodes + 1) * (4 if compact else 8), np.uint8)
        cdef double[::1] pushed = np.zeros(1 if compact else nodes + 1)  # costs memory as far as walks reach
        self.arrays = indptr, indices, weights, out_weights, slack, pushed
        walk.slack, walk.pushed = &slack[0], &pushed[0]
        with nogil:
            if compact:
                fill_slack(walk, <int32_t*>walk.slack, nodes)
            else:
                fill_slack(walk, <int64_t*>walk.slack, nodes)

    def __dealloc__(self):
        reserve(&self.walk, 0)

    cdef int64_t begin(self, const int32_t* sources, int64_t count, int64_t k, poll) except -1 nogil:
        """Walk from the first of `count` sources, and return how many of them that serves."""
        cdef Walk* walk = &self.walk
        cdef int64_t size
        if self.compact:
            size = estimate(walk, <int32_t*>walk.slack, sources, count, poll)
        else:
            size = estimate(walk, <int64_t*>walk.slack, sources, count, poll)
        self.chosen = keep_largest(walk.keys, walk.touched, size, k, <int32_t*>walk.before)
        return walk.twins

    cdef int64_t row(self, int64_t twin, int32_t source, int64_t k, int32_t** nodes, int32_t** keys) noexcept nogil:
        """Point at the nodes and scores of one source that the walk serves, and return their length."""
        cdef Walk* walk = &self.walk
        if walk.twins == 1:
            nodes[0], keys[0] = walk.touched, walk.keys
            return self.chosen
        nodes[0], keys[0] = walk.queue, walk.targets
        return twin_row(walk, walk.touched, self.chosen, k, source, walk.own_estimates[twin])

    cdef void end(self) noexcept nogil:
        """Get ready for the next walk."""

    def rows(self, const int32_t[::1] sources, int64_t k, const double[::1] scale,
             int64_t[::1] lengths, int32_t[::1] indices, float[::1] scores, poll, const int64_t[::1] places=None,
             seeds=None, const float[::1] factors=None):
        """Write rows end to end until the sources or the room run out; return how many rows and entries.

        With `places`, write row i as row places[i] of k entries each instead, for `pack_rows`.
        Entry (i, j) is multiplied by scale[i] / scale[j] unless `scale` is None.
        With `seeds`, which only a `Settler` takes, the sources number the rows of that CSR matrix of seed sets.
        With `factors`, from 0 to 1 for each node, a `Settler` ranks by the best guess of the score times the factor,
        and returns that. It then leaves out where the walk starts, and the nodes that those link to.
        `poll()` is called every few milliseconds and may raise to stop the work.
        """
        cdef Walk* walk = &self.walk
        cdef int32_t* keys
        cdef int32_t* nodes
        cdef const double* scales = NULL
        cdef int64_t i, twin, size, place, count, row = 0, filled = 0
        cdef bint placed = places is not None
        self.seed_indptr, self.seed_nodes, self.seed_shares = seeds or (None, None, None)
        self.factors = factors
        if scale is not None and scale.shape[0]:
            scales = &scale[0]
        with nogil:
            while True:
                count = sources.shape[0] - row
                if not placed:
                    count = min(count, (indices.shape[0] - filled) // k)
                if count <= 0:
                    break
                if placed:  # fetched during the walk, for the row's writes
                    for i in range(k // STRIDE + 1):
                        prefetch(&indices[places[row] * k] + i * STRIDE)
                        prefetch(&scores[places[row] * k] + i * STRIDE)
                for twin in range(self.begin(&sources[row], count, k, poll)):
                    size = self.row(twin, sources[row], k, &nodes, &keys)
                    place = places[row] if placed else row
                    if placed:
                        filled = place * k
                    write_row(walk, keys, nodes, size, sources[row], scales, &indices[filled], &scores[filled])
                    lengths[place] = size
                    filled += size
                    row += 1
                self.end()
        return row, filled


include "settle.pxi"


def walk_order(const int64_t[::1] indptr, const int32_t[::1] indices, const int32_t[::1] sources):
    """Keys that sort sources by node, except that twins follow the node that they share."""
    cdef int64_t i, start
    keys_array = np.empty(sources.shape[0], np.uint32)
    cdef uint32_t[::1] keys = keys_array
    with nogil:
        for i in range(sources.shape[0]):
            start = indptr[sources[i]]
            if indptr[sources[i] + 1] == start + 1:
                keys[i] = 2 * <uint32_t>indices[start] + 1
            else:
                keys[i] = 2 * <uint32_t>sources[i]
    return keys_array


def pack_rows(const int64_t[::1] lengths, int32_t[::1] indices, float[::1] scores, int64_t k):
    """Move rows that start every k entries end to end, and return the number of entries."""
    cdef int64_t row, filled = 0
    with nogil:
        for row in range(lengths.shape[0]):
            if filled < row * k:
                memmove(&indices[filled], &indices[row * k], lengths[row] * sizeof(int32_t))
                memmove(&scores[filled], &scores[row * k], lengths[row] * sizeof(float))
            filled += lengths[row]
    return filled
