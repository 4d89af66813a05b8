"""The Andersen-Chung-Lang push and the choice of each row's k largest estimates.

Probability mass is a 64-bit fixed-point integer. Sums are then exact, rounding
only ever loses mass, and every machine gets the same bits.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy
from simd cimport has_avx2, has_avx512, prefetch

import numpy as np

cdef extern from *:
    """
    #define WHOLE_MASS ((int64_t)1 << 61)
    """
    const int64_t WHOLE_MASS

cdef enum:
    TOUCHED = 1  # the lowest bit of a node's slack; amounts of mass are even
    STRIDE = 16  # edges copied at once, whatever the degree
    AHEAD = 48  # edges between a prefetch and its use
    BATCH = 1024  # edges listed before they are applied
    POLL_EDGES = 4_000_000
    SHORT_ROW = 512
    JUST_ABOVE_ONE = 0x3F800001  # float32 bits
    TYPICAL_ESTIMATE = 0x37800000  # 2 ** -16: a better first guess than halfway to zero

cdef struct Walk:
    const int64_t* indptr
    const int32_t* indices
    const double* steps  # transition probabilities; NULL when unweighted
    int64_t edges
    int64_t threshold  # per out-edge
    int64_t degree_cap  # from this degree on, no residual reaches the threshold


def instruction_sets():
    """The kernel builds that this CPU runs, fastest first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2() + ["baseline"]


cdef inline int64_t threshold_of(const Walk* walk, int64_t degree) noexcept nogil:
    return min(max(degree, 1), walk.degree_cap) * walk.threshold


cdef inline int64_t even(double mass) noexcept nogil:
    return <int64_t>mass & ~(<int64_t>TOUCHED)


cdef inline int64_t list_edges(
    const Walk* walk, int64_t start, int64_t degree, double mass, int32_t source,
    int32_t* targets, int64_t* shares,
) noexcept nogil:
    """Write where a node's mass goes, and return the number of places."""
    cdef int64_t i, share, done = 0
    if walk.steps != NULL:
        for i in range(degree):
            targets[i] = walk.indices[start + i]
            shares[i] = even(mass * walk.steps[start + i])
    else:
        share = even(mass / max(degree, 1))
        if start + degree + STRIDE <= walk.edges:
            # Copying too much is cheaper than a loop whose length the CPU cannot predict.
            while True:
                memcpy(targets + done, walk.indices + start + done, STRIDE * sizeof(int32_t))
                for i in range(STRIDE):
                    shares[done + i] = share
                done += STRIDE
                if done >= degree:
                    break
        else:
            for i in range(degree):
                targets[i] = walk.indices[start + i]
                shares[i] = share
    if degree == 0:
        targets[0] = source
        shares[0] = even(mass)
        return 1
    return degree


cdef inline int32_t count_at_least(const int32_t* keys, int64_t size, int32_t bound) noexcept nogil:
    cdef int32_t count = 0
    cdef int64_t i
    for i in range(size):
        count += keys[i] >= bound
    return count


cdef inline int64_t pad(int32_t* keys, int64_t size) noexcept nogil:
    """Append zeros up to a length that vectorises without a remainder."""
    cdef int64_t i
    for i in range(STRIDE):
        keys[size + i] = 0
    return (size + STRIDE - 1) & -STRIDE


cdef inline int64_t keep_at_least(int32_t* keys, int32_t* nodes, int64_t size, int32_t bound) noexcept nogil:
    cdef int64_t i, kept = 0
    cdef int32_t key
    for i in range(size):
        key = keys[i]
        keys[kept] = key
        nodes[kept] = nodes[i]
        kept += key >= bound
    return kept


cdef void break_ties(int32_t* keys, const int32_t* nodes, int64_t size, int64_t k, int32_t cut) noexcept nogil:
    """Zero the keys equal to `cut` that have the highest nodes, so that k keys remain."""
    cdef int32_t low = -1, high = 0, middle, count
    cdef int64_t i
    for i in range(size):
        high = max(high, nodes[i])
    while high - 1 > low:
        middle = <int32_t>((<int64_t>low + high) // 2)
        count = 0
        for i in range(size):
            count += keys[i] + (nodes[i] <= middle) > cut
        if count < k:
            low = middle
        else:
            high = middle
    for i in range(size):
        keys[i] = keys[i] if keys[i] + (nodes[i] <= high) > cut else 0


cdef int64_t keep_largest(int32_t* keys, int32_t* nodes, int64_t size, int64_t k) noexcept nogil:
    """Move the k largest positive keys to the front and return how many there are.

    The bits of a positive float order like an integer, so this bisects on the
    value by counting, which vectorises where a quickselect mispredicts.
    """
    cdef int32_t low = 1, high = JUST_ABOVE_ONE, middle
    cdef int64_t count, padded = pad(keys, size)
    cdef int64_t kept = count_at_least(keys, padded, low)
    while kept > k and high - low > 1:
        middle = TYPICAL_ESTIMATE if low == 1 and high > TYPICAL_ESTIMATE else low + (high - low) // 2
        count = count_at_least(keys, padded, middle)
        if count < k:
            high = middle
            continue
        low, kept = middle, count
        if kept <= 2 * k and size > 4 * kept:
            size = keep_at_least(keys, nodes, size, low)
            padded = pad(keys, size)
    size = keep_at_least(keys, nodes, size, low)
    if size > k:
        break_ties(keys, nodes, size, k, low)
        size = keep_at_least(keys, nodes, size, low)
    return size


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef int64_t a = (<const int64_t*>left)[0], b = (<const int64_t*>right)[0]
    return (a > b) - (a < b)


cdef void sort_by_node(int32_t* keys, int32_t* nodes, int64_t size, int64_t* pairs) noexcept nogil:
    """Write node << 32 | key in ascending order."""
    cdef int64_t i, rank, padded = pad(nodes, size)
    if size <= SHORT_ROW:
        for i in range(size):
            rank = size - 1 - count_at_least(nodes, padded, nodes[i] + 1)
            pairs[rank] = <int64_t>nodes[i] << 32 | keys[i]
        return
    for i in range(size):
        pairs[i] = <int64_t>nodes[i] << 32 | keys[i]
    qsort(pairs, size, sizeof(int64_t), compare)


cdef class Pusher:
    """One thread's scratch for one graph and one eps. Discard it after an exception.

    `indptr` (n + 1,), `indices` (edges,) and `steps` (edges,) or None are a
    validated CSR matrix with sorted, distinct columns.
    """

    cdef Walk walk
    cdef object arrays
    cdef readonly double eps
    cdef int64_t nodes, unpolled
    cdef int64_t[::1] slack  # residual minus threshold: not negative means due for a push
    cdef double[::1] pushed  # all the mass that a node has pushed
    cdef int32_t[::1] touched, frontier, next_frontier, pushers, targets, keys
    cdef int64_t[::1] resting, shares  # resting: each touched node's slack before the touch

    def __init__(self, const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] steps, double eps):
        cdef int64_t node, degree, longest = 1
        self.arrays = indptr, indices, steps
        self.eps = eps
        self.nodes = indptr.shape[0] - 1
        self.walk.indptr = &indptr[0]
        self.walk.indices = &indices[0]
        if steps is not None:
            self.walk.steps = &steps[0]
        self.walk.edges = indices.shape[0]
        self.walk.threshold = even(eps * WHOLE_MASS)
        self.walk.degree_cap = WHOLE_MASS // self.walk.threshold + 1

        # Only `slack` is filled: the other arrays cost memory as far as a walk reaches.
        size = self.nodes + STRIDE + 1
        self.slack, self.resting = np.empty(size, np.int64), np.empty(size, np.int64)
        self.pushed = np.zeros(size)
        self.touched, self.keys = np.empty((2, 2 * size), np.int32)
        self.pushers, self.frontier, self.next_frontier = np.empty((3, size), np.int32)
        with nogil:
            for node in range(self.nodes):
                degree = indptr[node + 1] - indptr[node]
                longest = max(longest, degree)
                self.slack[node] = -threshold_of(&self.walk, degree)
        self.targets = np.zeros(BATCH + longest + STRIDE + AHEAD, np.int32)
        self.shares = np.empty(BATCH + longest + STRIDE, np.int64)

    cdef int64_t estimate(self, int32_t source, double alpha, poll) except -1 nogil:
        """Fill `touched` and `keys` (float32 estimates, as bits) and return their length."""
        cdef Walk walk = self.walk
        cdef int64_t* slack = &self.slack[0]
        cdef int64_t* resting = &self.resting[0]
        cdef int64_t* shares = &self.shares[0]
        cdef double* pushed = &self.pushed[0]
        cdef int32_t* touched = &self.touched[0]
        cdef int32_t* targets = &self.targets[0]
        cdef int32_t* pushers = &self.pushers[0]
        cdef int32_t* frontier = &self.frontier[0]
        cdef int32_t* next_frontier = &self.next_frontier[0]
        cdef float* estimates = <float*>&self.keys[0]
        cdef int64_t i, at, start, degree, threshold, residual, listed, before, after
        cdef int64_t due = 1, next_due, touches = 1, pusher_count = 0
        cdef int32_t node
        cdef double scale = alpha / WHOLE_MASS

        touched[0] = frontier[0] = source
        if walk.indptr[source] == walk.indptr[source + 1]:
            estimates[0] = 1
            return 1
        resting[0] = slack[source]
        slack[source] += WHOLE_MASS + TOUCHED

        while due:
            at = next_due = 0
            while at < due:
                # Listing edges first turns many short loops into one long one without
                # branches, whose cache misses overlap.
                listed = 0
                while at < due and listed < BATCH:
                    node = frontier[min(at + 8, due - 1)]
                    prefetch(walk.indptr + node)
                    prefetch(pushed + node)
                    prefetch(walk.indices + walk.indptr[frontier[min(at + 3, due - 1)]])
                    node = frontier[at]
                    at += 1
                    start = walk.indptr[node]
                    degree = walk.indptr[node + 1] - start
                    threshold = threshold_of(&walk, degree)
                    residual = slack[node] - TOUCHED + threshold
                    slack[node] = TOUCHED - threshold
                    pushers[pusher_count] = node
                    pusher_count += (<int64_t*>pushed)[node] == 0
                    pushed[node] += residual
                    listed += list_edges(
                        &walk, start, degree, (1 - alpha) * residual, source, targets + listed, shares + listed
                    )
                for i in range(listed):
                    prefetch(slack + targets[i + AHEAD])
                    node = targets[i]
                    before = slack[node]
                    after = (before + shares[i]) | TOUCHED
                    slack[node] = after
                    touched[touches] = node
                    resting[touches] = before
                    touches += ~before & TOUCHED
                    next_frontier[next_due] = node
                    next_due += <uint64_t>(before & ~after) >> 63
                self.unpolled += listed + 16
                if self.unpolled > POLL_EDGES:
                    self.unpolled = 0
                    with gil:
                        poll()
            frontier, next_frontier, due = next_frontier, frontier, next_due

        # Nodes that pushed are listed a second time, with their whole estimate. Their first
        # listing becomes a zero, and the long loop below need not read `pushed`.
        for i in range(pusher_count):
            node = touched[touches + i] = pushers[i]
            threshold = threshold_of(&walk, walk.indptr[node + 1] - walk.indptr[node])
            estimates[touches + i] = <float>(scale * (pushed[node] + (slack[node] - TOUCHED + threshold)))
            slack[node] = TOUCHED - threshold
            pushed[node] = 0
        for i in range(touches):
            node = touched[i]
            estimates[i] = <float>(scale * (slack[node] - TOUCHED - resting[i]))
            slack[node] = resting[i]
        return touches + pusher_count

    def rows(self, const int32_t[::1] sources, double alpha, int64_t k, const double[::1] scale,
             int64_t[::1] lengths, int32_t[::1] indices, float[::1] scores, poll):
        """Write rows end to end until the sources or the room run out; return how many rows and entries.

        Entry (i, j) is multiplied by scale[i] / scale[j] unless `scale` is None.
        `poll()` is called every few milliseconds and may raise to stop the work.
        """
        cdef int32_t* keys = &self.keys[0]
        cdef int32_t* nodes = &self.touched[0]
        cdef int64_t* pairs = &self.resting[0]
        cdef int64_t i, size, row = 0, filled = 0
        cdef int32_t source, node, key
        cdef bint scaled = scale is not None
        with nogil:
            while row < sources.shape[0] and filled + k <= indices.shape[0]:
                source = sources[row]
                size = lengths[row] = keep_largest(keys, nodes, self.estimate(source, alpha, poll), k)
                sort_by_node(keys, nodes, size, pairs)
                for i in range(size):
                    node, key = <int32_t>(pairs[i] >> 32), <int32_t>pairs[i]
                    indices[filled] = node
                    memcpy(&scores[filled], &key, sizeof(float))
                    if scaled and node != source:
                        scores[filled] = <float>(scores[filled] * (scale[source] / scale[node]))
                    filled += 1
                row += 1
        return row, filled
