# Heads of a few channels, which would leave most of a vector empty. Here the lanes are a
# row's entries, and each channel has a vector of its own. A node is `quads` runs of 4 floats.
#
# The table is so small that each task can add its sources' gradients to a copy of its own,
# so the backward pass needs no transposed rows. Both end in LANES spare nodes for padding.

cdef enum:
    CACHED_QUADS = 32768  # a larger table is prefetched
    MOST_SUMS = 8  # copies of the table, and so tasks, in the backward pass


cdef inline int64_t narrow_tasks(const Plan* plan) noexcept nogil:
    """How many tasks the backward pass has. Short rows leave less work to pay for each one's copy."""
    return min(plan.chunks, MOST_SUMS if plan.matrix.entries >= 2 * MOST_SUMS * plan.matrix.columns else MOST_SUMS // 2)


cdef inline float* narrow_sums(const Plan* plan, int64_t chunk) noexcept nogil:
    return <float*>(plan.grad_table + chunk * narrow_vectors(plan))


cdef inline int64_t narrow_vectors(const Plan* plan) noexcept nogil:
    """The size of a table."""
    return vectors_for((plan.matrix.columns + LANES) * 4 * plan.quads)


cdef inline vec channel(const vec* node, int c) noexcept nogil:
    return splat((<const float*>node)[c])


cdef inline void transpose_quads(vec* x) noexcept nogil:
    """In each run of 4 lanes, swap lane i of x[j] with lane j of x[i]."""
    cdef ivec lanes = lane_numbers(), run = lanes & isplat(-4), two = isplat(2)
    cdef ivec singles = run + ((lanes & two) >> 1) + (lanes & isplat(1)) * isplat(LANES)
    cdef ivec pairs = run + (lanes & isplat(1)) + (lanes & two) * isplat(LANES // 2)
    cdef vec a = shuffle(x[0], x[1], singles), b = shuffle(x[0], x[1], singles + two)
    cdef vec c = shuffle(x[2], x[3], singles), d = shuffle(x[2], x[3], singles + two)
    x[0], x[1] = shuffle(a, c, pairs), shuffle(a, c, pairs + two)
    x[2], x[3] = shuffle(b, d, pairs), shuffle(b, d, pairs + two)


cdef inline void sum_channels(vec* channels, vec* node, int quads) noexcept nogil:
    """Add up each channel's lanes, overwriting `channels`. The node's padding is arbitrary."""
    cdef int q
    cdef vec sums
    for q in range(quads):
        transpose_quads(channels + 4 * q)
        sums = head_sums((channels[4 * q] + channels[4 * q + 1]) + (channels[4 * q + 2] + channels[4 * q + 3]), 4)
        if 4 * q % LANES:
            sums = blend(iless(lane_numbers(), isplat(4 * q % LANES)), node[4 * q // LANES], sums)
        node[4 * q // LANES] = sums


cdef inline void prefetch_nodes(const Task* task, const Row* row, const float* table, int quads) noexcept nogil:
    cdef int64_t e
    if task.plan.matrix.columns * quads > CACHED_QUADS:
        for e in range(row.count):
            prefetch(table + <int64_t>row.upcoming[e] * 4 * quads)


cdef inline void gather_channels(const Row* row, const float* table, int64_t t, vec* out, int quads) noexcept nogil:
    cdef int q, i
    for q in range(quads):
        for i in range(4):
            out[4 * q + i] = load_quads(table + 4 * q, row.others + t * LANES + i, 4 * quads, 4)
        transpose_quads(out + 4 * q)


cdef inline void scatter_channels(const Row* row, float* table, int64_t t, vec* channels, int quads) noexcept nogil:
    cdef const uint32_t* nodes = row.others + t * LANES
    cdef int q, i
    for q in range(quads):
        transpose_quads(channels + 4 * q)
    for i in range(4):
        if quads == 2:
            add_octets(table, nodes + i, channels[i], channels[4 + i])
        else:
            add_quads(table, nodes + i, 4 * quads, channels[i])


cdef inline vec mixed_channel(const Row* row, const vec* others, int64_t t, int c) noexcept nogil:
    """What v2's LeakyReLU takes."""
    return (channel(row.own, c) + others[c]) + channel(row.ppr_weight, c) * entry_values(row.ppr, t, 1)


cdef inline void narrow_scores(const Task* task, Row* row, int quads) noexcept nogil:
    """Copy the others' channels to row.partial, and fill row.score for `score_row`."""
    cdef const Plan* plan = task.plan
    cdef int64_t t
    cdef int c
    cdef const float* table = <const float*>plan.source_table
    cdef vec others[NARROW]
    cdef vec z, score
    for t in range(row.used):
        gather_channels(row, table, t, others, quads)
        score = splat(0)
        for c in range(4 * quads):
            row.partial[4 * quads * t + c] = others[c]
        if plan.v2:
            for c in range(4 * quads):
                z = mixed_channel(row, others, t, c)
                score += channel(row.att, c) * where_less(splat(0), z, z, z * row.negative_slope)
        else:
            for c in range(4 * quads):
                score += channel(task.parameters + plan.vectors, c) * others[c]
        row.score[t] = score


cdef inline void narrow_output(const Task* task, Row* row, int64_t target, int quads) noexcept nogil:
    cdef int64_t t
    cdef int c
    cdef vec total[NARROW]
    cdef const vec* weights = kept_weights(task, row, target, False, 1)
    for c in range(4 * quads):
        total[c] = splat(0)
    for t in range(row.used):
        for c in range(4 * quads):
            total[c] += weights[t] * row.partial[4 * quads * t + c]
    sum_channels(total, row.total, quads)
    write_output(task, row, target, 1)


cdef inline void narrow_dots(Row* row, int quads) noexcept nogil:
    """Fill row.delta for `score_gradients`, from the output's gradient in row.total."""
    cdef int64_t t
    cdef int c
    cdef vec dot
    for t in range(row.used):
        dot = splat(0)
        for c in range(4 * quads):
            dot += channel(row.total, c) * row.partial[4 * quads * t + c]
        row.delta[t] = dot


cdef inline void narrow_gradients(
    Task* task, Row* row, const vec* weights, int64_t target, vec grad_term, float* sums, int quads
) noexcept nogil:
    cdef Plan* plan = task.plan
    cdef int64_t t
    cdef int c
    cdef const vec* others
    cdef vec* first_grads = row.lane_grads
    cdef vec* second_grads = row.lane_grads + NARROW
    cdef vec* grad_out = row.total
    cdef vec grads[NARROW]
    cdef vec total[NARROW]
    cdef vec z, part, delta, weight
    for c in range(4 * quads):
        total[c] = splat(0)
    for t in range(row.used):
        others, delta, weight = row.partial + 4 * quads * t, row.delta[t], weights[t] * row.inverse
        if plan.v2:
            for c in range(4 * quads):
                z = mixed_channel(row, others, t, c)
                part = where_less(splat(0), z, delta, delta * row.negative_slope)
                first_grads[c] += part * z
                part *= channel(row.att, c)
                second_grads[c] += part * entry_values(row.ppr, t, 1)
                total[c] += part
                grads[c] = part + weight * channel(grad_out, c)
        else:
            for c in range(4 * quads):
                second_grads[c] += delta * others[c]
                grads[c] = delta * channel(task.parameters + plan.vectors, c) + weight * channel(grad_out, c)
        scatter_channels(row, sums, t, grads, quads)

    if plan.v2:
        sum_channels(total, row.total, quads)
        unpack_node(plan, row.total, plan.grad_target, target, task.head, 1)
    else:
        add_scaled(task.grads, grad_term, row.own, plan.vectors)
        store_some(plan.target_term_grads + target, grad_term, 1)


cdef inline void attend_narrow_rows(
    Task* task, Row* rows, int64_t first, int64_t count, float* sums, int quads
) noexcept nogil:
    """Each step waits for the one before. Taking it for several rows in turn lets the CPU overlap the waits."""
    cdef Plan* plan = task.plan
    cdef const int64_t* starts = plan.matrix.indptr + first
    cdef int64_t r
    cdef vec terms[TOGETHER]
    cdef const vec* weights[TOGETHER]
    for r in range(count):
        task.bad |= read_row(rows + r, &plan.matrix, starts[r], starts[r + 1] - starts[r], plan.prior_floor, 1)
        prefetch_nodes(task, rows + r, <const float*>plan.source_table, quads)
        pack_node(plan, rows[r].own, plan.target if plan.v2 else plan.source, first + r, task.head, 1)
        terms[r] = splat(0) if plan.v2 else head_dots(rows[r].own, task.parameters, plan.vectors, 1)
        if plan.kind == BACKWARD:
            prefetch_nodes(task, rows + r, sums, quads)
            pack_node(plan, rows[r].total, plan.grad_out, first + r, task.head, 1)
    for r in range(count):
        narrow_scores(task, rows + r, quads)
        if plan.kind == BACKWARD:
            narrow_dots(rows + r, quads)
    for r in range(count):
        score_row(task, rows + r, terms[r], NULL, 0, plan.edge_terms + starts[r] * plan.heads, 1)
    for r in range(count):
        softmax_row(rows + r, NULL, 0, 1)
    if plan.kind == FORWARD:
        for r in range(count):
            narrow_output(task, rows + r, first + r, quads)
        return
    for r in range(count):
        weights[r] = kept_weights(task, rows + r, first + r, False, 1)
        terms[r] = score_gradients(task, rows + r, weights[r], first + r, 1)
    for r in range(count):
        narrow_gradients(task, rows + r, weights[r], first + r, terms[r], sums, quads)


cdef inline void run_narrow_stage(Task* task, Row* row, int64_t stage, int64_t chunk, int quads) noexcept nogil:
    """Fill the table, walk the rows or, last, add up the tasks' sums."""
    cdef Plan* plan = task.plan
    cdef int64_t node, v, other, columns = plan.matrix.columns, stride = 4 * quads
    cdef int64_t first = columns * chunk // plan.chunks, last = columns * (chunk + 1) // plan.chunks
    cdef float* table = <float*>plan.source_table
    cdef vec total
    if stage == 0:
        for node in range(first, last):
            pack_node(plan, row.own, plan.source, node, task.head, 1)
            memcpy(table + node * stride, row.own, stride * sizeof(float))
        if chunk == 0:
            memset(table + columns * stride, 0, LANES * stride * sizeof(float))
    elif stage == 1:
        for v in range(TOGETHER):
            row[v].padding = <ivec>(<uvec>lane_numbers() + usplat(<uint32_t>columns))
            row[v].lane_grads = row.lane_grads
        if plan.kind == BACKWARD:
            memset(narrow_sums(plan, chunk), 0, narrow_vectors(plan) * sizeof(vec))
            memset(row.lane_grads, 0, 2 * NARROW * sizeof(vec))
        first, last = first_row(&plan.matrix, chunk, plan.chunks), first_row(&plan.matrix, chunk + 1, plan.chunks)
        while first < last:
            attend_narrow_rows(task, row, first, min(last - first, TOGETHER), narrow_sums(plan, chunk), quads)
            first += TOGETHER
        if plan.kind == BACKWARD:
            if plan.v2:
                sum_channels(row.lane_grads, task.grads, quads)
            sum_channels(row.lane_grads + NARROW, task.grads + plan.vectors, quads)
    else:
        for node in range(first, last):
            for v in range(plan.vectors):
                total = splat(0)
                for other in range(plan.chunks):
                    total += (<const vec*>(narrow_sums(plan, other) + node * stride))[v]
                row.total[v] = total
            if not plan.v2 and node < plan.matrix.rows:
                add_scaled(row.total, splat(plan.target_term_grads[node]), task.parameters, plan.vectors)
            unpack_node(plan, row.total, plan.grad_source, node, task.head, 1)
