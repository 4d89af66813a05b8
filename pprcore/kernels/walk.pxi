# The push from one source, level by level, in batches of edges.
#
# A batch goes through three short loops without unpredictable branches (take the residuals, list
# the edges, apply them), so that the cache misses of each loop overlap. Loops in strides read and
# write spare items past the ends of the lists, whose values are never used.
#
# Twins are sources whose only edges lead to the same node. One walk serves them all.

ctypedef fused mass_t:
    int32_t
    int64_t

cdef enum:
    TOUCHED = 1  # the lowest bit of a node's slack; amounts of mass are even
    WEIGHTED_STRIDE = 8
    AHEAD = 48  # edges between a prefetch and its use
    BATCH = 1024  # edges listed before they are applied
    LOG_LENGTH = 65536  # pushes after which a 64-bit walk empties its log
    MAX_TWINS = 256
    POLL_EDGES = 4_000_000

cdef struct Walk:
    const int64_t* indptr
    const int32_t* indices
    const double* weights  # NULL when unweighted
    const double* out_weights
    int64_t edges
    bint distant  # too large for the cache
    bint in_step  # whether a whole level gives up its residuals before any is passed on

    int64_t whole  # the mass that starts at the source
    int64_t threshold  # per out-edge
    int64_t degree_cap  # from this degree on, no residual reaches the threshold
    double onward  # 1 - alpha
    double unit  # the estimate that one unit of mass stands for; in stages, the probability

    # Per node.
    void* slack  # residual minus threshold: not negative means due for a push
    double* pushed  # what a node pushed in the logs that were emptied; only a 64-bit walk has it

    # Lists of `capacity` items. The void ones hold mass.
    int64_t capacity
    int32_t* touched
    void* resting  # each touched node's slack before the touch
    int32_t* keys  # its float32 estimate, as bits
    int32_t* queue  # up to `head`, the log of pushes; from there to `tail`, the nodes that are due
    void* residuals  # what each push in the log moved
    int32_t* targets  # a batch's edges,
    void* shares  # the mass on each,
    void* before  # and the slack that it found
    double* settled  # for a walk in stages, what each touched node has pushed, times alpha,
    float* estimates  # a lower bound on its score,
    float* doubts  # how far off its key may be,
    float* inflows  # its inflow,
    float* factors  # and what its score is multiplied by, if anything

    int64_t touches, head, tail, unpolled
    bint emptied  # whether `pushed` holds a part of the log
    bint returned  # whether mass has gone back to the source from a node without out-edges
    int64_t starts[BATCH]
    int64_t degrees[BATCH]

    int64_t twins  # how many sources the last walk serves
    float own_estimates[MAX_TWINS]  # if several, each one's estimate of itself


cdef int resize(void** items, int64_t size) except -1 nogil:
    cdef void* moved = realloc(items[0], size)
    if moved == NULL:
        with gil:
            raise MemoryError("The push ran out of memory (raise eps or use fewer workers)")
    items[0] = moved
    return 0


cdef int reserve(Walk* walk, int64_t capacity) except -1 nogil:
    """Give every list room for `capacity` items, or free them all for 0."""
    cdef void*** lists = [
        &walk.resting, &walk.residuals, &walk.shares, &walk.before, <void**>&walk.settled, <void**>&walk.touched,
        <void**>&walk.keys, <void**>&walk.queue, <void**>&walk.targets, <void**>&walk.estimates, <void**>&walk.doubts,
        <void**>&walk.inflows, <void**>&walk.factors,
    ]
    cdef int i
    for i in range(13):
        if capacity:
            resize(lists[i], capacity * (sizeof(int64_t) if i < 5 else sizeof(int32_t)))
        else:
            free(lists[i][0])
    walk.capacity = capacity
    return 0


cdef inline int64_t threshold_of(int64_t degree, int64_t per_edge, int64_t cap) noexcept nogil:
    return min(max(degree, 1), cap) * per_edge


cdef inline const int32_t* choose(int64_t condition, const int32_t* yes, const int32_t* no) noexcept nogil:
    """Without a branch, which compilers would make of a conditional here."""
    return <const int32_t*>(<size_t>no ^ ((<size_t>no ^ <size_t>yes) & -<size_t>(condition != 0)))


cdef inline int64_t even(double mass) noexcept nogil:
    return <int64_t>mass & ~(<int64_t>TOUCHED)


cdef void fill_slack(const Walk* walk, mass_t* slack, int64_t nodes) noexcept nogil:
    cdef const int64_t* indptr = walk.indptr
    cdef int64_t node, per_edge = walk.threshold, cap = walk.degree_cap
    for node in range(nodes):
        slack[node] = <mass_t>-threshold_of(indptr[node + 1] - indptr[node], per_edge, cap)


cdef inline mass_t take_residual(mass_t* slack, int64_t threshold) noexcept nogil:
    cdef mass_t residual = <mass_t>(slack[0] + threshold - TOUCHED)
    slack[0] = <mass_t>(TOUCHED - threshold)
    return residual


cdef int64_t take_residuals(Walk* walk, mass_t* slack, int64_t level_end) noexcept nogil:
    """Move one batch of due nodes into the log, and return how many places their mass goes to."""
    cdef const int64_t* indptr = walk.indptr
    cdef const int32_t* indices = walk.indices
    cdef const int32_t* queue = walk.queue + walk.head
    cdef mass_t* residuals = <mass_t*>walk.residuals + walk.head
    cdef int64_t node, start, degree, taken = 0, places = 0, due = level_end - walk.head
    cdef int64_t per_edge = walk.threshold, cap = walk.degree_cap
    cdef bint distant = walk.distant, taking = not walk.in_step
    while taken < due and places < BATCH:
        node = queue[taken]
        start = walk.starts[taken] = indptr[node]
        degree = walk.degrees[taken] = indptr[node + 1] - start
        if distant:
            prefetch(indices + start)
            prefetch(indices + start + STRIDE - 1)
            if mass_t is int64_t and walk.weights != NULL:
                prefetch(walk.weights + start)
                prefetch(walk.weights + start + WEIGHTED_STRIDE)
                prefetch(walk.out_weights + node)
        if mass_t is int32_t or taking:
            residuals[taken] = take_residual(slack + node, threshold_of(degree, per_edge, cap))
        places += max(degree, 1)
        taken += 1
    walk.head += taken
    return places


cdef void list_edges(Walk* walk, mass_t* shares, int64_t first, int32_t source) noexcept nogil:
    """Write where the mass of the log's pushes from `first` on goes, in a graph without weights."""
    cdef const mass_t* residuals = <mass_t*>walk.residuals + first
    cdef const int32_t* indices = walk.indices
    cdef const int32_t* ends
    cdef int32_t* targets = walk.targets
    cdef int64_t i, start, degree, done, push, pushes = walk.head - first, fewest = 1
    cdef int64_t last_stride = walk.edges - STRIDE, stride = min(2 * LANES, STRIDE)
    cdef double onward = walk.onward
    cdef int32_t home[STRIDE]
    cdef mass_t share
    for i in range(STRIDE):
        home[i] = source
    for push in range(pushes):
        start, degree = walk.starts[push], walk.degrees[push]
        ends, fewest, degree = choose(degree, indices + start, home), min(fewest, degree), max(degree, 1)
        share = <mass_t>even(onward * residuals[push] / degree)
        if start + degree <= last_stride:
            # Copying too much is cheaper than a loop whose length the CPU cannot predict.
            done = 0
            while True:
                memcpy(targets + done, ends + done, stride * sizeof(int32_t))
                for i in range(stride):
                    shares[done + i] = share
                done += stride
                if done >= degree:
                    break
        else:
            for i in range(degree):
                targets[i], shares[i] = ends[i], share
        targets += degree
        shares += degree
    walk.returned |= fewest == 0


cdef void list_weighted_edges(Walk* walk, int64_t* shares, int64_t first, int32_t source) noexcept nogil:
    cdef const int64_t* residuals = <int64_t*>walk.residuals + first
    cdef const int32_t* indices = walk.indices
    cdef const double* weights = walk.weights
    cdef int32_t* targets = walk.targets
    cdef int64_t push, i, start, degree, done, last_stride = walk.edges - STRIDE
    cdef double mass, total, onward = walk.onward
    cdef double steps[WEIGHTED_STRIDE]
    for push in range(walk.head - first):
        start, degree, mass = walk.starts[push], walk.degrees[push], onward * residuals[push]
        total, done = walk.out_weights[walk.queue[first + push]], 0
        while LANES == 16 and done < degree and start + done <= last_stride:  # only AVX-512 converts vectors
            memcpy(targets + done, indices + start + done, WEIGHTED_STRIDE * sizeof(int32_t))
            for i in range(WEIGHTED_STRIDE):
                steps[i] = weights[start + done + i] / total
            for i in range(WEIGHTED_STRIDE):
                shares[done + i] = even(mass * steps[i])
            done += WEIGHTED_STRIDE
        for i in range(done, degree):
            targets[i], shares[i] = indices[start + i], even(mass * (weights[start + i] / total))
        if degree == 0:
            targets[0], shares[0], degree, walk.returned = source, even(mass), 1, True
        targets += degree
        shares += degree


cdef void apply_edges(Walk* walk, mass_t* slack, int64_t listed) noexcept nogil:
    """Add the shares, note the nodes that are touched for the first time, and queue those that become due."""
    cdef const int32_t* targets = walk.targets
    cdef const mass_t* shares = <mass_t*>walk.shares
    cdef mass_t* before = <mass_t*>walk.before
    cdef mass_t* resting = <mass_t*>walk.resting
    cdef int32_t* touched = walk.touched
    cdef int32_t* queue = walk.queue
    cdef int64_t i, touches = walk.touches, tail = walk.tail
    cdef int32_t node
    cdef mass_t old, new
    cdef bint distant = walk.distant and listed > 2 * AHEAD  # the CPU looks further than a short batch by itself
    cdef uint32_t valid, fresh, due
    for i in range(listed):
        if distant:
            prefetch(slack + targets[i + AHEAD])
        node = targets[i]
        old = slack[node]
        slack[node] = new = (old + shares[i]) | TOUCHED
        if CAN_SIFT:
            before[i] = old
        else:
            touched[touches], resting[touches] = node, old
            touches += ~old & TOUCHED
            queue[tail] = node
            tail += (old & ~new) < 0
    i = 0
    while CAN_SIFT and i < listed:
        valid = first_lanes(listed - i)
        fresh = valid & are_even(sizeof(mass_t), before + i)
        due = valid & reach_zero(sizeof(mass_t), before + i, shares + i)
        compress(sizeof(mass_t), resting + touches, before + i, fresh)
        touches += compress(sizeof(int32_t), touched + touches, targets + i, fresh)
        tail += compress(sizeof(int32_t), queue + tail, targets + i, due)
        i += LANES
    if distant:
        for i in range(walk.tail, tail):
            prefetch(walk.indptr + queue[i])
    walk.touches, walk.tail = touches, tail


cdef int64_t push_level(Walk* walk, mass_t* slack, int32_t home, poll) except -1 nogil:
    """Push the nodes that are due and return how many edges that took. Nodes without out-edges push to `home`."""
    cdef int64_t i, node, first, listed, needed, edges = 0, level_end = walk.tail
    if mass_t is int64_t and walk.in_step:
        for i in range(walk.head, level_end):
            node = walk.queue[i]
            needed = threshold_of(walk.indptr[node + 1] - walk.indptr[node], walk.threshold, walk.degree_cap)
            (<mass_t*>walk.residuals)[i] = take_residual(slack + node, needed)
    while walk.head < level_end:
        first = walk.head
        listed = take_residuals(walk, slack, level_end)
        needed = max(walk.touches, walk.tail) + listed + AHEAD + STRIDE
        if needed > walk.capacity:
            reserve(walk, 2 * needed)
        if mass_t is int64_t and walk.weights != NULL:
            list_weighted_edges(walk, <int64_t*>walk.shares, first, home)
        else:
            list_edges(walk, <mass_t*>walk.shares, first, home)
        apply_edges(walk, slack, listed)
        edges += listed
        walk.unpolled += listed + 16
        if walk.unpolled > POLL_EDGES:
            walk.unpolled = 0
            with gil:
                poll()
    return edges


cdef inline void add_log(const Walk* walk, double* totals, int64_t first) noexcept nogil:
    """Add a 64-bit walk's pushes, from `first` on, to an array over the nodes."""
    cdef const int64_t* residuals = <int64_t*>walk.residuals
    cdef const int32_t* queue = walk.queue
    cdef int64_t i
    for i in range(first, walk.head):
        totals[queue[i]] += residuals[i]


cdef void empty_log(Walk* walk) noexcept nogil:
    add_log(walk, walk.pushed, 0)
    memmove(walk.queue, walk.queue + walk.head, (walk.tail - walk.head) * sizeof(int32_t))
    walk.head, walk.tail, walk.emptied = 0, walk.tail - walk.head, True


# The two `collect`s fill `keys` for `touched` and put the nodes back to rest. They leave out the
# first push if there are twins, since that is all that they do not share.

cdef void collect_32(Walk* walk, int32_t* slack, const int32_t* twins) noexcept nogil:
    cdef const int32_t* resting = <int32_t*>walk.resting
    cdef const int32_t* residuals = <int32_t*>walk.residuals
    cdef const int32_t* queue = walk.queue
    cdef const int32_t* touched = walk.touched
    cdef int32_t* final = <int32_t*>walk.before
    cdef float* estimates = <float*>walk.keys
    cdef int64_t i, touches = walk.touches
    cdef double unit = walk.unit
    cdef int32_t node
    # The whole mass is only alpha, so all that a node has pushed fits beside its residual.
    for i in range(walk.twins > 1, walk.head):
        slack[queue[i]] += residuals[i]
    if walk.twins > 1:
        for i in range(walk.twins):
            walk.own_estimates[i] = <float>(unit * (walk.whole + twin_residual(walk, slack[twins[i]])))
    for i in range(touches):
        node = touched[i]
        final[i], slack[node] = slack[node], resting[i]
    for i in range(touches):
        estimates[i] = <float>(unit * (final[i] - TOUCHED - resting[i]))


cdef void collect_64(Walk* walk, int64_t* slack, const int32_t* twins) noexcept nogil:
    cdef const int64_t* resting = <int64_t*>walk.resting
    cdef const int32_t* touched = walk.touched
    cdef int64_t* final = <int64_t*>walk.before
    cdef double* sums = <double*>walk.shares
    cdef double* totals = <double*>slack  # on loan: it is in the cache, and `pushed` is not
    cdef float* estimates = <float*>walk.keys
    cdef int64_t i, touches = walk.touches
    cdef int64_t twin_slack[MAX_TWINS]
    cdef double unit = walk.unit
    cdef int32_t node
    if walk.twins > 1:
        for i in range(walk.twins):
            twin_slack[i] = slack[twins[i]]
    for i in range(touches):
        node = touched[i]
        final[i], slack[node] = slack[node], 0
    if walk.emptied:
        for i in range(touches):
            node = touched[i]
            totals[node], walk.pushed[node] = walk.pushed[node], 0
    if walk.twins > 1:
        # The log is added twice, so that a twin's sum rounds as if it had walked alone.
        for i in range(walk.twins):
            totals[twins[i]] = walk.whole
        add_log(walk, totals, 1)
        for i in range(walk.twins):
            walk.own_estimates[i] = <float>(unit * (totals[twins[i]] + twin_residual(walk, twin_slack[i])))
        for i in range(walk.twins):
            slack[twins[i]] = twin_slack[i]
        for i in range(touches):
            totals[touched[i]] = 0
    add_log(walk, totals, walk.twins > 1)
    for i in range(touches):
        node = touched[i]
        sums[i] = totals[node]
        slack[node] = resting[i]
    for i in range(touches):
        estimates[i] = <float>(unit * (sums[i] + (final[i] - TOUCHED - resting[i])))


cdef inline int64_t twin_residual(const Walk* walk, int64_t slack) noexcept nogil:
    return (slack & ~(<int64_t>TOUCHED)) + walk.threshold


cdef inline int64_t count_twins(const Walk* walk, const int32_t* sources, int64_t most) noexcept nogil:
    """How many of the next sources have one edge each, to the same other node. From there on their walks are one."""
    cdef const int64_t* indptr = walk.indptr
    cdef int64_t start, count = 0
    while count < most:
        start = indptr[sources[count]]
        if indptr[sources[count] + 1] != start + 1 or walk.indices[start] == sources[count]:
            break
        if walk.indices[start] != walk.indices[indptr[sources[0]]]:
            break
        count += 1
    return count


cdef int64_t estimate(Walk* walk, mass_t* slack, const int32_t* sources, int64_t count, poll) except -1 nogil:
    """Walk from the first of `count` sources, fill `touched` and `keys`, and return their length.

    A key of zero is no entry. The lists serve `twins` of the sources.
    """
    cdef int32_t source = sources[0]
    if walk.distant and count > 4:
        look_ahead(walk, slack, sources)
    walk.touched[0] = walk.queue[0] = source
    walk.touches, walk.head, walk.tail, walk.twins = 1, 0, 1, 1
    walk.returned = walk.emptied = False
    if walk.indptr[source] == walk.indptr[source + 1]:
        (<float*>walk.keys)[0] = 1
        return 1
    (<mass_t*>walk.resting)[0] = slack[source]
    slack[source] += <mass_t>(walk.whole + TOUCHED)

    while walk.head < walk.tail:
        push_level(walk, slack, source, poll)
        if mass_t is int64_t and walk.head > LOG_LENGTH:
            empty_log(walk)

    if not (walk.returned or walk.emptied):
        walk.twins = max(count_twins(walk, sources, min(count, MAX_TWINS)), 1)
    if mass_t is int32_t:
        collect_32(walk, slack, sources)
    else:
        collect_64(walk, slack, sources)
    return walk.touches


cdef inline void look_ahead(const Walk* walk, const mass_t* slack, const int32_t* sources) noexcept nogil:
    """Fetch, one step per source, what the first two levels of the next four sources will wait for."""
    cdef const int64_t* indptr = walk.indptr
    cdef const int32_t* indices = walk.indices
    cdef int64_t edge
    prefetch(indptr + sources[4])
    prefetch(indices + indptr[sources[3]])
    prefetch(slack + sources[3])
    for edge in range(indptr[sources[2]], min(indptr[sources[2] + 1], indptr[sources[2]] + STRIDE)):
        prefetch(indptr + indices[edge])
        prefetch(slack + indices[edge])
    for edge in range(indptr[sources[1]], min(indptr[sources[1] + 1], indptr[sources[1]] + STRIDE)):
        prefetch(indices + indptr[indices[edge]])
