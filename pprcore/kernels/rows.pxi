# The steps on one row of a sparse matrix. Its node is "own"; the nodes that it lists are "others".

cdef enum:
    BLOCK = 64  # entries of a transposed row handled at once
    PRODUCT_BLOCK = 128  # and of a product's row
    LOOKAHEAD = 32  # entries between a prefetch and its use
    NARROW = 8  # the most channels that narrow.pxi takes
    TOGETHER = 4  # rows that it handles at once

cdef enum Sweep:
    DOT  # partial[e] = own · other
    SCORE  # partial[e] = the part of v2's score that is not linear
    SUM  # total += weight[e] other
    DOT_AND_SUM  # both, with one read of each other
    TARGET_GRAD  # total += v2's gradient before the LeakyReLU; also w_ppr's gradient, and a part of a's
    SOURCE_GRAD  # total += the same gradient; also the rest of a's

cdef struct Csr:
    const int64_t* indptr
    const int32_t* indices
    const float* values
    int64_t rows, columns, entries

cdef struct Row:
    int64_t count  # entries
    int64_t width  # vectors per node
    int64_t used  # vectors that hold one value per entry and head
    ivec padding  # the nodes past the row's end
    vec negative_slope
    vec top, inverse, mean  # the top score, 1 / the softmax's sum, and the mean gradient of the weights
    const vec* att  # v2's parameters
    const vec* ppr_weight
    vec* grad_att
    vec* grad_ppr_weight
    # One value per entry.
    const int32_t* upcoming  # unchecked, for prefetching only
    uint32_t* others
    float* ppr
    float* log_ppr
    # One vector per entry or, in narrow.pxi, one value per entry and channel.
    vec* partial
    # One value per entry and head.
    vec* score
    vec* slope
    vec* weight
    vec* delta
    # One node wide.
    vec* own
    vec* total
    vec* lane_grads  # narrow.pxi's gradients of the two node-wide parameters


cdef void* allocate_rows(Row* rows, int count, int64_t longest, int pack, int64_t width) noexcept nogil:
    cdef int64_t r, entry_vectors = vectors_for(longest) + 1
    cdef int64_t head_vectors = entry_vectors * pack, partial_vectors = max(LANES, NARROW) * entry_vectors
    cdef int64_t size = 3 * entry_vectors + partial_vectors + 4 * head_vectors + 2 * width + 2 * NARROW
    cdef void* memory = malloc(count * size * sizeof(vec) + LINE)
    cdef vec* free_space
    cdef Row* row
    if memory == NULL:
        return NULL
    for r in range(count):
        row, free_space = rows + r, aligned(memory) + r * size
        row.width, row.padding = width, isplat(0)
        row.others = <uint32_t*>free_space
        row.ppr = <float*>(free_space + entry_vectors)
        row.log_ppr = <float*>(free_space + 2 * entry_vectors)
        row.partial = free_space + 3 * entry_vectors
        row.score = row.partial + partial_vectors
        row.slope = row.score + head_vectors
        row.weight = row.slope + head_vectors
        row.delta = row.weight + head_vectors
        row.own = row.delta + head_vectors
        row.total = row.own + width
        row.lane_grads = row.total + width
    return memory


cdef inline ivec read_row(Row* row, const Csr* csr, int64_t start, int64_t count, float floor, int pack) noexcept nogil:
    """Copy entries to the scratch, and pad them. Returns a mask of out-of-range nodes, which become 0."""
    cdef int64_t t, at, left
    cdef ivec nodes, wanted, valid, bad = isplat(0)
    cdef vec ppr
    row.count, row.used = count, vectors_for(count * pack)
    row.upcoming = csr.indices + start + LOOKAHEAD
    if start + LOOKAHEAD + count + LANES > csr.entries:
        row.upcoming = <const int32_t*>row.others
    for t in range(vectors_for(count)):
        at = t * LANES
        prefetch(csr.indices + start + at + 8 * LOOKAHEAD)
        prefetch(csr.values + start + at + 8 * LOOKAHEAD)
        left = csr.entries - start - at
        wanted = iless(lane_numbers(), isplat(<int32_t>min(count - at, LANES)))
        nodes = as_int(load_some(<const float*>csr.indices + start + at, left)) & wanted
        valid = uless(<uvec>nodes, usplat(<uint32_t>csr.columns))
        bad |= ~valid
        (<ivec*>(row.others + at))[0] = (nodes & valid) | (row.padding & ~wanted)
        ppr = as_float(as_int(load_some(csr.values + start + at, left)) & wanted)
        (<vec*>(row.ppr + at))[0] = ppr
        if floor > 0:
            (<vec*>(row.log_ppr + at))[0] = log_of_positive(larger(ppr, splat(floor)))
    return bad


cdef inline vec or_padding(const Row* row, int64_t t, vec values, float padding, int pack) noexcept nogil:
    """Replace the lanes of vector t that lie past the row's end."""
    if pack == LANES:
        return values
    cdef int64_t left = min(row.count * pack - t * LANES, LANES)
    return blend(iless(lane_numbers(), isplat(<int32_t>left)), values, splat(padding))


cdef inline vec entry_values(const void* values, int64_t t, int pack) noexcept nogil:
    """A value per entry, laid out like vector t of the scores."""
    return per_entry(<const float*>values + t * (LANES // pack), pack)


cdef inline vec others_values(const Row* row, const float* table, int fields, int64_t t, int pack) noexcept nogil:
    """Vector t of one field of the others' records, which have `fields` values per head."""
    return load_heads(table, row.others + t * (LANES // pack), fields * pack, pack)


cdef inline void prefetch_records(const Row* row, const float* table, int fields, int64_t t, int pack) noexcept nogil:
    """Fetch what `others_values` will read a row later. A table of smaller records stays in the cache."""
    cdef int e, line
    if fields * pack >= 4:
        for e in range(LANES // pack):
            for line in range(0, fields * pack, 16):
                prefetch(table + <int64_t>row.upcoming[t * (LANES // pack) + e] * fields * pack + line)


cdef inline void copy_entries(
    const Row* row, float* to, int64_t to_stride, const float* values, int64_t stride, int pack
) noexcept nogil:
    """Move a value per entry and head between the scratch and a caller's array."""
    cdef int64_t e
    for e in range(row.count):
        memcpy(to + e * to_stride, values + e * stride, pack * sizeof(float))


cdef inline void sweep_tile(
    const Row* row, Sweep sweep, const vec* own, const vec* table, const vec* weights,
    int64_t first, int size, bint cold, bint adds, int pack,
) noexcept nogil:
    """Visit all entries for `size` vectors of the width, which stay in registers.

    v2's LeakyReLU of z is a mix of z and |z|, and its slope a mix of 1 and (z > 0). Only the second parts
    need a visit to each entry.
    """
    cdef vec mine[8]
    cdef vec total[8]
    cdef vec total_by_ppr[4]
    cdef vec att[4]
    cdef vec ppr_weight[4]
    cdef vec z, part, ppr, weight, weights_sum = splat(0), weights_by_ppr = splat(0)
    cdef vec leak = row.negative_slope, rise = splat(1) - leak
    cdef const vec* other
    cdef int64_t e, stride = row.width * sizeof(vec)
    cdef int v
    cdef bint dots = sweep == DOT or sweep == DOT_AND_SUM, sums = sweep == SUM or sweep == DOT_AND_SUM
    cdef bint slopes = sweep == TARGET_GRAD or sweep == SOURCE_GRAD

    table += first
    for v in range(size):
        total[v] = splat(0)
        if sweep != SUM:
            mine[v] = -own[first + v] if slopes else own[first + v]
        if sweep == SCORE or slopes:
            att[v], ppr_weight[v] = row.att[first + v] * (splat(0.5) * rise), row.ppr_weight[first + v]
            total_by_ppr[v] = splat(0)

    for e in range(row.count):
        other, ppr = <const vec*>(<const char*>table + row.others[e] * stride), splat(row.ppr[e])
        if cold:
            for v in range(size):
                if v * sizeof(vec) % LINE == 0:
                    prefetch(<const vec*>(<const char*>table + row.upcoming[e] * stride) + v)
        if sums or slopes:
            weight = per_head(<const float*>weights + e * pack, pack)
        for v in range(size):
            if dots:
                part = part + mine[v] * other[v] if v else mine[v] * other[v]
            if sums:
                total[v] += weight * other[v]
            if sweep == SCORE:
                z = magnitude((mine[v] + other[v]) + ppr_weight[v] * ppr)
                part = part + att[v] * z if v else att[v] * z
            if slopes:
                part = if_less(mine[v], other[v] + ppr_weight[v] * ppr, weight)
                total[v] += part
                if sweep == TARGET_GRAD:
                    total_by_ppr[v] += part * ppr
        if slopes:
            weights_sum += weight
            weights_by_ppr += weight * ppr
        if dots or sweep == SCORE:
            row.partial[e] = row.partial[e] + part if first else part

    for v in range(size):
        if slopes:  # a's gradient is z's three terms, each times the sum of the slopes that it was added into
            total[v] = leak * weights_sum + rise * total[v]
            row.grad_att[first + v] -= total[v] * mine[v]
            total[v] *= row.att[first + v]
        if sweep == TARGET_GRAD:
            part = leak * weights_by_ppr + rise * total_by_ppr[v]
            row.grad_att[first + v] += part * ppr_weight[v]
            row.grad_ppr_weight[first + v] += part * row.att[first + v]
        if sums or slopes:
            row.total[first + v] = row.total[first + v] + total[v] if adds else total[v]


cdef inline void sweep_row(
    const Row* row, Sweep sweep, const vec* own, const vec* table, const vec* weights, bint cold, bint adds, int pack
) noexcept nogil:
    """`cold` says that the table is not in the cache, and `adds` that row.total already holds a sum."""
    cdef int64_t first = 0
    cdef int widest = 8 if sweep == SUM or sweep == DOT else 4
    while first + widest <= row.width:
        sweep_tile(row, sweep, own, table, weights, first, widest, cold, adds, pack)
        first += widest
    if widest == 8 and first + 4 <= row.width:
        sweep_tile(row, sweep, own, table, weights, first, 4, cold, adds, pack)
        first += 4
    if first + 2 <= row.width:
        sweep_tile(row, sweep, own, table, weights, first, 2, cold, adds, pack)
        first += 2
    if first < row.width:
        sweep_tile(row, sweep, own, table, weights, first, 1, cold, adds, pack)


cdef inline void reduce_row(
    Row* row, Sweep sweep, const vec* own, const vec* table, const vec* weights, vec* out, bint cold, bint adds, int pack
) noexcept nogil:
    """Sweep, and leave a value per entry and head in `out`. Lanes past the row's end are arbitrary."""
    cdef vec* partial = row.partial
    cdef int64_t t
    if pack == LANES:  # there is nothing to fold
        row.partial = out
    sweep_row(row, sweep, own, table, weights, cold, adds, pack)
    row.partial = partial
    if pack < LANES:
        for t in range(row.used):
            out[t] = fold(partial + t * (LANES // pack), pack)
