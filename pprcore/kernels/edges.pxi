# Passes over a whole graph that NumPy would need several of.

ctypedef fused index_t:
    int32_t
    int64_t


cdef inline int64_t next_row_start(const index_t[:] sources, int64_t at) noexcept nogil:
    while 0 < at < sources.shape[0] and sources[at] == sources[at - 1]:
        at += 1
    return at


def copy_sorted_edges(
    const index_t[:] sources, const index_t[:] targets, int64_t[::1] indptr, int32_t[::1] indices,
    int64_t start, int64_t stop,
):
    """Copy the rows that begin in a range of unchecked edges, and set `indptr` where each ends.

    Returns the largest target. It is -1 unless the edges rise strictly by source and then by
    target, the sources fit `indptr` and the targets fit `indices`.
    """
    cdef uint64_t source, target, largest = 0, rows = indptr.shape[0] - 1
    cdef int64_t i, key, previous = -1
    with nogil:
        start, stop = next_row_start(sources, start), next_row_start(sources, stop)
        if start:
            previous = <int64_t>(<uint64_t>sources[start - 1] << 32 | INT32_MAX)
        for i in range(start, stop):
            source, target = sources[i], targets[i]
            key = <int64_t>(source << 32 | target)
            if source >= rows or key <= previous:
                largest = UINT64_MAX
                break
            previous, largest = key, max(largest, target)
            indptr[source + 1] = i + 1
            indices[i] = <int32_t>target
    return <int64_t>largest if largest <= INT32_MAX else -1


def close_empty_rows(int64_t[::1] indptr):
    """Give each row whose end is still zero the end of the row before."""
    cdef int64_t i, end = 0
    with nogil:
        for i in range(indptr.shape[0]):
            end = indptr[i] = max(end, indptr[i])


def longest_row(const int64_t[::1] indptr):
    cdef int64_t i, longest = 0
    with nogil:
        for i in range(1, indptr.shape[0]):
            longest = max(longest, indptr[i] - indptr[i - 1])
    return longest


def is_symmetric(const int64_t[::1] indptr, const int32_t[::1] indices):
    """Whether every edge has its reverse. Going through the rows in order meets each row's reverses in order."""
    cdef int64_t[::1] met = np.array(indptr)
    cdef int64_t node, edge, other
    cdef bint symmetric = True
    with nogil:
        for node in range(indptr.shape[0] - 1):
            for edge in range(met[node], indptr[node + 1]):
                other = indices[edge]
                symmetric &= other >= node and met[other] < indptr[other + 1] and indices[met[other]] == node
                met[other] += 1
            if not symmetric:
                break
    return symmetric


def walk_step(
    const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] weights, const double[::1] out_weights,
    const double[::1] held, float[::1] flows,
):
    """What each node holds after all have split `held` among their out-edges. `flows`, if given, gets each part."""
    received_array = np.zeros(held.shape[0])
    cdef double[::1] received = received_array
    cdef int64_t node, edge
    cdef double flow
    with nogil:
        for node in range(held.shape[0]):
            flow = held[node] / max(indptr[node + 1] - indptr[node], 1)
            for edge in range(indptr[node], indptr[node + 1]):
                if weights is not None:
                    flow = weights[edge] / out_weights[node] * held[node]
                if flows is not None:
                    flows[edge] = flow
                received[indices[edge]] += flow
    return received_array
