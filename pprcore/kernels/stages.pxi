# What a task does. For each group of heads the stages are: fill the tables, walk the
# rows and, for gradients, walk the transposed rows.

cdef enum:
    PACKED_WIDTH = 64  # heads are packed while a node stays this narrow, so that tables stay in cache
    ROW_COST = 8  # a row's overhead, in entries
    TASK_COST = 40_000  # entries times vectors
    MOST_CHUNKS = 256
    KEPT_LOOKAHEAD = 12  # among the entries that dropout leaves; past their end it reads other scratch
    RECORD = 4  # per target and head: v1's term, the top score, 1 / the softmax's sum, the mean gradient

cdef enum Kind:
    PRODUCT, FORWARD, BACKWARD

cdef struct Plan:
    Kind kind
    bint v2, mirrored, wants_factors, bad_index
    Csr matrix, transposed
    int64_t heads, channels, groups, vectors, longest_row, stages, chunks
    int pack, quads  # quads is 0 unless narrow.pxi does the work
    float negative_slope, prior_floor
    Dropout dropout
    # The caller's arrays.
    float* source
    float* target
    float* out
    float* attention
    float* grad_out
    float* grad_source
    float* grad_target
    float* edge_terms
    float* transposed_edge_terms
    float* grad_edge_terms
    # The group in progress.
    vec* source_table
    vec* target_table
    vec* grad_table
    float* source_terms
    float* records
    float* target_term_grads
    # Per group: two node-wide parameters (v1: a_dst, a_src; v2: a, w_ppr), then a_ppr (v2: a·w_ppr) and β.
    vec* parameters
    vec* partial_grads  # the same, per group and chunk
    char[64] own_cache_line
    int64_t claimed, finished

cdef struct Task:
    Plan* plan
    int64_t head  # the group's first
    const vec* parameters
    vec* grads
    ivec bad


cdef inline int64_t parameter_vectors(const Plan* plan) noexcept nogil:
    return 2 * plan.vectors + 2


cdef inline bint interleaves(const Plan* plan, int pack) noexcept nogil:
    return pack > 1 and pack * plan.channels == PACKED_WIDTH


cdef inline void interleave(const vec* values, vec* out, int pack, bint undo) noexcept nogil:
    """Transpose PACKED_WIDTH values in registers: each perfect shuffle moves one bit of the head to the end."""
    cdef vec now[16]  # enough for the narrowest vectors
    cdef vec before[16]
    cdef int v, turn, half = PACKED_WIDTH // LANES // 2
    undo = undo and pack != 8  # 8 × 8 is its own inverse, and zipping is cheaper than unzipping
    cdef ivec lanes = lane_numbers(), zipped = (lanes >> 1) + (lanes & isplat(1)) * isplat(LANES)
    for v in range(2 * half):
        now[v] = values[v]
    for turn in range((pack > 1) + (pack > 2) + (pack > 4)):
        for v in range(2 * half):
            before[v] = now[v]
        for v in range(half):
            if undo:
                now[v] = shuffle(before[2 * v], before[2 * v + 1], lanes + lanes)
                now[half + v] = shuffle(before[2 * v], before[2 * v + 1], lanes + lanes + isplat(1))
            else:
                now[2 * v] = shuffle(before[v], before[half + v], zipped)
                now[2 * v + 1] = shuffle(before[v], before[half + v], zipped + isplat(LANES // 2))
    for v in range(2 * half):
        out[v] = now[v]


cdef inline void prefetch_later_node(const Plan* plan, const float* values, int pack) noexcept nogil:
    """Among so many scattered reads, the CPU loses track of the arrays that are walked in order."""
    cdef int64_t c, stride = plan.heads * plan.channels
    values += stride * (32 if plan.quads else 4)
    for c in range(0, pack * plan.channels, 16):
        prefetch(values + c)


cdef inline void pack_node(const Plan* plan, vec* packed, const float* array, int64_t node, int64_t head, int pack) noexcept nogil:
    """Copy a group's (pack, channels) values of one node to (channels, pack), padded with zeros."""
    cdef int64_t c, channels = plan.channels
    cdef const float* values = array + (node * plan.heads + head) * channels
    cdef int h
    prefetch_later_node(plan, values, pack)
    if interleaves(plan, pack):
        interleave(<const vec*>values, packed, pack, False)
        return
    if pack == 1:
        for c in range(plan.vectors):
            packed[c] = load_some(values + c * LANES, channels - c * LANES)
        return
    packed[plan.vectors - 1] = splat(0)
    for c in range(channels):
        for h in range(pack):
            (<float*>packed)[c * pack + h] = values[h * channels + c]


cdef inline void unpack_node(const Plan* plan, const vec* packed, float* array, int64_t node, int64_t head, int pack) noexcept nogil:
    cdef int64_t c, channels = plan.channels
    cdef float* values = array + (node * plan.heads + head) * channels
    cdef int h
    prefetch_later_node(plan, values, pack)
    if interleaves(plan, pack):
        interleave(packed, <vec*>values, pack, True)
        return
    if pack == 1:
        for c in range(plan.vectors):
            store_some(values + c * LANES, packed[c], channels - c * LANES)
        return
    for c in range(channels):
        for h in range(pack):
            values[h * channels + c] = (<const float*>packed)[c * pack + h]


cdef inline vec head_dots(const vec* a, const vec* b, int64_t width, int pack) noexcept nogil:
    cdef vec total = a[0] * b[0]
    cdef int64_t v
    for v in range(1, width):
        total += a[v] * b[v]
    return head_sums(total, pack)


cdef inline vec linear_share(const Plan* plan) noexcept nogil:
    """How much of z is in LeakyReLU(z), beside |z|. For v2 that part is a sum of terms, as v1's score is."""
    return splat(0.5 * (1 + plan.negative_slope))


cdef void pack_parameters(Plan* plan, const float* att, const float* ppr_weight, const float* beta) noexcept nogil:
    cdef int64_t group, head, lane, width = plan.vectors
    cdef vec* packed
    for group in range(plan.groups):
        head, packed = group * plan.pack, plan.parameters + group * parameter_vectors(plan)
        pack_node(plan, packed, att, 0, head, plan.pack)
        pack_node(plan, packed + width, ppr_weight if plan.v2 else att, not plan.v2, head, plan.pack)
        for lane in range(LANES):
            (<float*>(packed + 2 * width))[lane] = 0 if plan.v2 else ppr_weight[head + lane % plan.pack]
            (<float*>(packed + 2 * width + 1))[lane] = beta[head + lane % plan.pack]
        if plan.v2:
            packed[2 * width] = head_dots(packed, packed + width, width, plan.pack) * linear_share(plan)


cdef void unpack_parameter_gradients(Plan* plan, float* att, float* ppr_weight, float* beta) noexcept nogil:
    cdef int64_t group, head, chunk, v, width = plan.vectors, size = parameter_vectors(plan)
    cdef vec* total
    for group in range(plan.groups):
        head, total = group * plan.pack, plan.partial_grads + group * plan.chunks * size
        for chunk in range(1, plan.chunks):
            for v in range(size):
                total[v] += total[chunk * size + v]
        unpack_node(plan, total, att, 0, head, plan.pack)
        unpack_node(plan, total + width, ppr_weight if plan.v2 else att, not plan.v2, head, plan.pack)
        if not plan.v2:
            store_some(ppr_weight + head, head_sums(total[2 * width], plan.pack), plan.pack)
        store_some(beta + head, head_sums(total[2 * width + 1], plan.pack), plan.pack)


cdef inline void add_scaled(vec* total, vec factor, const vec* values, int64_t width) noexcept nogil:
    cdef int64_t v
    for v in range(width):
        total[v] += factor * values[v]


cdef inline void fill_table(Task* task, int64_t chunk, int pack) noexcept nogil:
    cdef Plan* plan = task.plan
    cdef int64_t node, width = plan.vectors, columns = plan.matrix.columns
    cdef vec* packed
    cdef vec term
    for node in range(columns * chunk // plan.chunks, columns * (chunk + 1) // plan.chunks):
        packed = plan.source_table + node * width
        if <float*>plan.source_table != plan.source:
            pack_node(plan, packed, plan.source, node, task.head, pack)
        if plan.kind != PRODUCT:
            term = head_dots(packed, task.parameters + (0 if plan.v2 else width), width, pack)
            store_some(plan.source_terms + node * pack, term * linear_share(plan) if plan.v2 else term, pack)


cdef inline vec keep(const Task* task, const Row* row, int64_t own, int64_t t, bint transposed, int pack) noexcept nogil:
    """The dropout factors of vector t."""
    cdef const Dropout* dropout = &task.plan.dropout
    if dropout.threshold == 0:
        return splat(1)
    cdef uint32_t own_step = SOURCE_STEP if transposed else TARGET_STEP
    cdef uint32_t other_step = TARGET_STEP if transposed else SOURCE_STEP
    cdef uvec heads = <uvec>(lane_numbers() & isplat(pack - 1)) * usplat(HEAD_STEP)
    cdef uvec base = usplat(dropout.seed + <uint32_t>own * own_step + <uint32_t>task.head * HEAD_STEP) + heads
    return keep_factors(dropout, base + <uvec>as_int(entry_values(row.others, t, pack)) * usplat(other_step))


cdef inline void score_row(
    const Task* task, Row* row, vec own_term, const float* terms, int fields, const float* edge_terms, int pack
) noexcept nogil:
    """Complete row.score, and set row.top.

    The others' terms are the first of `fields` in `terms`, and row.score holds what v2's sweep found.
    With no fields, row.score holds all that depends on the others.
    """
    cdef int64_t t
    cdef vec ppr_weight = task.parameters[2 * row.width], beta = task.parameters[2 * row.width + 1]
    cdef vec slope, score = splat(-INFINITY), top = score
    cdef bint has_edge_terms = not task.plan.v2 and task.plan.edge_terms != NULL
    if has_edge_terms:
        copy_entries(row, <float*>row.weight, pack, edge_terms + task.head, task.plan.heads, pack)
    for t in range(row.used):
        top = larger(top, score)  # one turn late, so that only the last vector needs a mask
        if task.plan.v2:
            score = row.score[t]
            if fields:  # the target's term is left out, since the softmax cancels it
                score += others_values(row, terms, 1, t, pack) if fields == 1 else own_term
                score += ppr_weight * entry_values(row.ppr, t, pack)
        else:
            score = own_term + (others_values(row, terms, fields, t, pack) if fields else row.score[t])
            score += ppr_weight * entry_values(row.ppr, t, pack)
            if has_edge_terms:
                score += row.weight[t]
            slope = row.slope[t] = where_less(splat(0), score, splat(1), row.negative_slope)
            score *= slope
        score = row.score[t] = score + beta * entry_values(row.log_ppr, t, pack)
    if row.used:
        score = row.score[row.used - 1] = or_padding(row, row.used - 1, score, -INFINITY, pack)
    row.top = head_maxima(larger(top, score), pack)


cdef inline vec exponentiate_part(Row* row, int64_t t, int count, const float* records, int fields, int pack) noexcept nogil:
    cdef vec x[AT_ONCE]
    cdef int k
    for k in range(count):
        prefetch_records(row, records, fields, t + k, pack)
        if fields == RECORD:  # a score that is computed again may round above the top one
            x[k] = row.score[t + k] - others_values(row, records + pack, RECORD, t + k, pack)
            x[k] = unless_less(splat(0), x[k], x[k])
        else:
            x[k] = row.score[t + k] - row.top
    exponentiate(x, count)
    for k in range(count):
        if fields == RECORD:
            x[k] *= others_values(row, records + 2 * pack, RECORD, t + k, pack)
        row.score[t + k] = x[k]
    return x[0] if count == 1 else (x[0] + x[1]) + (x[2] + x[3])


cdef inline void softmax_row(Row* row, const float* records, int fields, int pack) noexcept nogil:
    """Make row.score * row.inverse the attention or, from the whole records of a transposed row, row.score alone.

    The memory is idle meanwhile, so the next row's `records` are fetched.
    """
    cdef int64_t t = 0
    cdef vec total = splat(0)
    while t + AT_ONCE <= row.used:
        total += exponentiate_part(row, t, AT_ONCE, records, fields, pack)
        t += AT_ONCE
    while t < row.used:
        total += exponentiate_part(row, t, 1, records, fields, pack)
        t += 1
    row.inverse = splat(1) / larger(splat(1), head_sums(total, pack))  # only an empty row's sum is below 1


cdef inline const vec* kept_weights(const Task* task, Row* row, int64_t own, bint transposed, int pack) noexcept nogil:
    """row.score after dropout."""
    cdef int64_t t
    if task.plan.dropout.threshold == 0:
        return row.score
    for t in range(row.used):
        row.weight[t] = row.score[t] * keep(task, row, own, t, transposed, pack)
    return row.weight


cdef inline void write_output(const Task* task, Row* row, int64_t target, int pack) noexcept nogil:
    """Normalise the sum in row.total, and give the caller the attention if it is wanted."""
    cdef const Plan* plan = task.plan
    cdef int64_t t
    for t in range(row.width):
        row.total[t] *= row.inverse
    unpack_node(plan, row.total, plan.out, target, task.head, pack)
    if plan.attention != NULL:
        for t in range(row.used):
            row.score[t] = keep(task, row, target, t, False, pack) if plan.wants_factors else row.score[t] * row.inverse
        t = plan.matrix.indptr[target] * plan.heads + task.head
        copy_entries(row, plan.attention + t, plan.heads, <float*>row.score, pack, pack)


cdef inline vec score_gradients(Task* task, Row* row, const vec* weights, int64_t target, int pack) noexcept nogil:
    """Take row.delta from the gradients of the `kept_weights` to those of what `score_row` took.

    It returns the own term's gradient, and adds to those of a_ppr and β.
    """
    cdef const Plan* plan = task.plan
    cdef int64_t t
    cdef vec delta, mean = splat(0), grad_term = splat(0), grad_ppr_weight = splat(0), grad_beta = splat(0)
    if row.used:
        row.delta[row.used - 1] = or_padding(row, row.used - 1, row.delta[row.used - 1], 0, pack)
    for t in range(row.used):
        delta = row.delta[t] = row.delta[t] * weights[t]
        mean += delta
    row.mean = head_sums(mean, pack) * row.inverse
    for t in range(row.used):
        delta = (row.delta[t] - row.score[t] * row.mean) * row.inverse
        grad_beta += delta * entry_values(row.log_ppr, t, pack)
        if not plan.v2:
            delta *= row.slope[t]
            grad_term += delta
            grad_ppr_weight += delta * entry_values(row.ppr, t, pack)
        row.delta[t] = delta
    task.grads[2 * row.width] += grad_ppr_weight
    task.grads[2 * row.width + 1] += grad_beta
    if plan.grad_edge_terms != NULL:
        t = plan.matrix.indptr[target] * plan.heads + task.head
        copy_entries(row, plan.grad_edge_terms + t, plan.heads, <float*>row.delta, pack, pack)
    return head_sums(grad_term, pack)


cdef inline void attend_row(Task* task, Row* row, int64_t target, int pack) noexcept nogil:
    """One target's output or, in the backward pass, its gradients and its rows of the tables."""
    cdef Plan* plan = task.plan
    cdef int64_t start = plan.matrix.indptr[target]
    cdef vec* own = plan.source_table + target * row.width
    cdef vec term = splat(0)
    task.bad |= read_row(row, &plan.matrix, start, plan.matrix.indptr[target + 1] - start, plan.prior_floor, pack)
    if plan.v2:
        own = plan.target_table + target * row.width if plan.kind == BACKWARD else row.own
        pack_node(plan, own, plan.target, target, task.head, pack)
        reduce_row(row, SCORE, own, plan.source_table, NULL, row.score, True, False, pack)
    else:
        term = head_dots(own, task.parameters, row.width, pack)
    score_row(task, row, term, plan.source_terms, 1, plan.edge_terms + start * plan.heads, pack)
    softmax_row(row, plan.source_terms, 1, pack)
    cdef const vec* weights = kept_weights(task, row, target, False, pack)
    if plan.kind == BACKWARD:
        target_gradients(task, row, weights, target, own, term, pack)
    else:
        sweep_row(row, SUM, NULL, plan.source_table, weights, not plan.v2, False, pack)
        write_output(task, row, target, pack)


cdef inline void target_gradients(
    Task* task, Row* row, const vec* weights, int64_t target, const vec* own, vec term, int pack
) noexcept nogil:
    cdef Plan* plan = task.plan
    cdef float* record = plan.records + target * RECORD * pack
    cdef vec* grad_out = plan.grad_table + target * row.width
    pack_node(plan, grad_out, plan.grad_out, target, task.head, pack)
    reduce_row(row, DOT, grad_out, plan.source_table, NULL, row.delta, not plan.v2, False, pack)
    cdef vec grad_term = score_gradients(task, row, weights, target, pack)
    if plan.v2:
        sweep_row(row, TARGET_GRAD, own, plan.source_table, row.delta, False, False, pack)
        unpack_node(plan, row.total, plan.grad_target, target, task.head, pack)
    else:
        store_some(plan.target_term_grads + target * pack, grad_term, pack)
        add_scaled(task.grads, grad_term, own, row.width)
    store_some(record, term, pack)
    store_some(record + pack, row.top, pack)
    store_some(record + 2 * pack, row.inverse, pack)
    store_some(record + 3 * pack, row.mean, pack)


cdef inline void source_gradients(Task* task, Row* row, int64_t source, int pack) noexcept nogil:
    """One source's gradient, from the targets that attend to it and their records."""
    cdef Plan* plan = task.plan
    cdef int64_t t, width = row.width, first = plan.transposed.indptr[source], stop = plan.transposed.indptr[source + 1]
    cdef int64_t start = first
    cdef const vec* own = plan.source_table + source * width
    cdef const vec* weights
    cdef vec delta, grad_term = splat(0)
    cdef vec term = per_head(plan.source_terms + source * pack, pack)
    while start == first or start < stop:
        task.bad |= read_row(row, &plan.transposed, start, min(stop - start, BLOCK), plan.prior_floor, pack)
        if plan.v2:
            reduce_row(row, SCORE, own, plan.target_table, NULL, row.score, True, False, pack)
        score_row(task, row, term, plan.records, RECORD, plan.transposed_edge_terms + start * plan.heads, pack)
        softmax_row(row, plan.records, RECORD, pack)
        weights = kept_weights(task, row, source, True, pack)
        reduce_row(row, DOT_AND_SUM, own, plan.grad_table, weights, row.delta, True, start != first, pack)
        for t in range(row.used):
            delta = weights[t] * row.delta[t] - row.score[t] * others_values(row, plan.records + 3 * pack, RECORD, t, pack)
            if plan.v2:
                row.delta[t] = delta
            else:
                grad_term += or_padding(row, t, delta * row.slope[t], 0, pack)
        if plan.v2:
            sweep_row(row, SOURCE_GRAD, own, plan.target_table, row.delta, False, True, pack)
        start += BLOCK
    if not plan.v2:
        grad_term = head_sums(grad_term, pack)
        term = per_head(plan.target_term_grads + source * pack, pack) if source < plan.matrix.rows else splat(0)
        for t in range(width):
            row.total[t] += grad_term * task.parameters[width + t] + term * task.parameters[t]
            task.grads[width + t] += grad_term * own[t]
    unpack_node(plan, row.total, plan.grad_source, source, task.head, pack)


cdef inline void multiply_row(Task* task, Row* row, int64_t own) noexcept nogil:
    cdef Plan* plan = task.plan
    cdef int64_t t, first = plan.matrix.indptr[own], start = first, stop = plan.matrix.indptr[own + 1]
    cdef vec weight
    cdef const vec* weights
    cdef bint in_place = plan.channels % LANES == 0
    if in_place:
        row.total = <vec*>(plan.out + own * plan.channels)
        prefetch_later_node(plan, <float*>row.total, 1)
    while start == first or start < stop:
        task.bad |= read_row(row, &plan.matrix, start, min(stop - start, PRODUCT_BLOCK), 0, 1)
        weights = <vec*>row.ppr
        if plan.dropout.threshold:
            row.count = 0  # dropout takes most of the features, so visit only the rest
            for t in range(row.used):
                weight = entry_values(row.ppr, t, 1) * keep(task, row, own, t, plan.mirrored, 1)
                row.count += store_nonzero(
                    <float*>row.weight + row.count, row.others + row.count, weight, (<uvec*>row.others)[t]
                )
            weights, row.upcoming = row.weight, <const int32_t*>row.others + KEPT_LOOKAHEAD
        sweep_row(row, SUM, NULL, plan.source_table, weights, True, start != first, 1)
        start += PRODUCT_BLOCK
    if not in_place:
        unpack_node(plan, row.total, plan.out, own, 0, 1)


cdef int64_t first_row(const Csr* csr, int64_t chunk, int64_t chunks) noexcept nogil:
    """Cut the rows into chunks of equal work."""
    cdef int64_t middle, low = 0, high = csr.rows
    cdef int64_t work_before = (csr.entries + ROW_COST * csr.rows) * chunk // chunks
    while low < high:
        middle = (low + high) // 2
        if csr.indptr[middle] + ROW_COST * middle < work_before:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void run_packed_stage(Task* task, Row* row, int64_t stage, int64_t chunk, int pack, bint multiplies) noexcept nogil:
    cdef Plan* plan = task.plan
    cdef const Csr* csr = &plan.transposed if stage == 2 else &plan.matrix
    cdef int64_t node
    if stage == 0:
        fill_table(task, chunk, pack)
        return
    for node in range(first_row(csr, chunk, plan.chunks), first_row(csr, chunk + 1, plan.chunks)):
        if multiplies:
            multiply_row(task, row, node)
        elif stage == 2:
            source_gradients(task, row, node, pack)
        else:
            attend_row(task, row, node, pack)


cdef inline void run_stage(
    Plan* shared, const Row* scratch, int64_t number, int pack, int quads, bint v2, bint multiplies
) noexcept nogil:
    # No store to a table can change a private copy, so the compiler keeps its fields in registers.
    cdef Plan plan
    cdef Row rows[TOGETHER]
    cdef Row* row
    memcpy(&plan, shared, shared.own_cache_line - <char*>shared)
    plan.v2, plan.quads = v2, quads
    if quads:
        plan.vectors = vectors_for(4 * quads)
    cdef int64_t lane, chunk = number % plan.chunks, stage = number // plan.chunks % plan.stages
    cdef int64_t group = number // (plan.chunks * plan.stages), size = parameter_vectors(&plan)
    cdef Task task
    task.plan, task.head, task.bad = &plan, group * pack, isplat(0)
    task.parameters = plan.parameters + group * size
    task.grads = plan.partial_grads + (group * plan.chunks + chunk) * size
    for lane in range(TOGETHER if quads else 1):
        row = rows + lane
        row[0] = scratch[lane]
        row.width, row.negative_slope = plan.vectors, splat(plan.negative_slope)
        row.att, row.ppr_weight = task.parameters, task.parameters + plan.vectors
        row.grad_att, row.grad_ppr_weight = task.grads, task.grads + plan.vectors

    if stage == 0 and plan.kind == BACKWARD:
        memset(task.grads, 0, size * sizeof(vec))
    if quads:
        run_narrow_stage(&task, rows, stage, chunk, quads)
    else:
        run_packed_stage(&task, rows, stage, chunk, pack, multiplies)
    cdef ivec bad = task.bad
    for lane in range(LANES):
        if (<int32_t*>&bad)[lane]:
            shared.bad_index = True
