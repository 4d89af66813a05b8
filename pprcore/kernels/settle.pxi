# The push in stages, each at a smaller eps than the last, until the top k are no longer in doubt.
#
# Thresholds are part of the slack, so a stage keeps them and magnifies the residuals instead. All due nodes of a
# level give up their residuals before any is passed on, and sums over nodes are of integers, so a row does not
# depend on how the nodes are numbered. Mass that leaves a node without out-edges goes to a spare node: a walk that
# starts afresh from there only rescales the row, which is done at the end.
#
# The unsettled mass ends up partly near the nodes that hold it, and partly anywhere, in proportion to inflow.
# How much stays near is judged by how often the pushes have come back to nodes that they knew.
# Nodes are ranked by a guess: the estimate plus a share of both. Their doubt is how far off the guess may be.
# The shares below were fitted on some twenty graphs at once. `python -m benchmarks.reports.precision` checks them.

cdef double FIRST_EPS = 2e-4
cdef double GROWTH = 2  # the least factor from one stage's eps to the next
cdef double TOLERANCE = 0.01  # scores that differ by less than this share are as good as equal
cdef double MISPLACED_SHARE = 0.03, MISPLACED_NODES = 0.03  # the top k have settled below k × the one + the other
cdef double HUB_DEGREE = 4  # times the mean
cdef double STRICT_DOUBT = 4  # times the usual one, after a pull
cdef double SMALL_ALPHA = 0.25  # below it, one step settles so little that the doubt after a pull grows likewise
cdef double FULL_RETURNS = 0.45  # if this share of the pushed edges led to known nodes, all of the mass stays near
cdef double FULL_VOLUME = 0.2  # so it does if the known nodes have this share of all edges
cdef double PRIOR_RETURNS = 8  # such edges that a walk starts out with
cdef double NEAR_LIMIT = 0.7  # times its estimate: the most that a node gets from nearby
cdef double UNTOUCHED_GUESS = 0.86
cdef double UNTOUCHED_EDGES = 14  # full ones that may yet lead to an untouched node; related nodes gain nothing by it
cdef double NEAR_GUESS = 0.62, NEAR_DOUBT = 0.55, FAR_GUESS = 0.67, FAR_DOUBT = 0.27, EDGE_DOUBT = 3.5
cdef double PULLED_NEAR_GUESS = 0.25, PULLED_FAR_GUESS = 0.8, PULLED_DOUBT = 0.013, PULLED_GAP_DOUBT = 0.052
cdef double PULL_EDGES = 9  # the most that a pull may visit for each edge that the pushes have

cdef enum:
    EDGE_BITS = 26  # the threshold of one edge is 2 to this power
    FILL_BITS = 16
    CERTAIN = 512  # a chance of 1, as an integer


cdef inline double as_double(int64_t mass) noexcept nogil:
    """Rounded down to a multiple of 2^11, in a way that vectorises without AVX-512."""
    cdef uint64_t bits = <uint64_t>mass >> 11 | 0x43E0000000000000ULL
    return (<double*>&bits)[0] - 9223372036854775808.0


@cython.final
cdef class Settler(Pusher):
    """A `Pusher` for seed sets, or for an `eps` of 0, which asks for what each source's top k need.

    `incoming` is `Graph.incoming`. Between `begin` and `end`, a touched node's slack is its place in the lists.
    """

    cdef const int32_t[::1] hubs
    cdef const float[::1] hub_inflows, inflows
    cdef const int64_t[::1] in_indptr
    cdef const int32_t[::1] in_indices
    cdef const float[::1] in_flows
    cdef uint16_t[::1] fills  # per node: during a pull its residual, as a share of its threshold, and else 0
    cdef int32_t spare_node

    # The present walk.
    cdef double reached  # the eps of this stage
    cdef double lost  # to the spare node
    cdef double unsettled  # what the estimates lack in all
    cdef double fullest  # the largest residual, as a share of its threshold
    cdef int64_t sown  # how many of the touched nodes it starts at
    cdef int64_t known  # how many of the touched nodes the last stage saw
    cdef int64_t volume  # their out-edges
    cdef int64_t work  # edges that the pushes have visited
    cdef bint strict  # for a hub, or with factors: such rows are harder to guess
    cdef bint for_leaves  # whether it starts at the one node that the sources point to

    def __init__(
        self, const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] weights,
        const double[::1] out_weights, double alpha, double eps, incoming,
    ):
        self.walk.threshold, self.walk.degree_cap, self.walk.in_step = 1 << EDGE_BITS, INT32_MAX, True
        self.prepare(indptr, indices, weights, out_weights, alpha, eps)
        self.hubs, self.hub_inflows, self.inflows, self.in_indptr, self.in_indices, self.in_flows = incoming
        self.fills, self.spare_node = np.zeros(indptr.shape[0], np.uint16), indptr.shape[0] - 1

    cdef int64_t begin(self, const int32_t* sources, int64_t count, int64_t k, poll) except -1 nogil:
        cdef Walk* walk = &self.walk
        cdef int64_t factor, first, leaves = 0, degree = 0
        cdef double all_mass = 1
        if self.seed_indptr is not None:
            first = self.seed_indptr[sources[0]]
            self.sow(&self.seed_nodes[first], &self.seed_shares[first], self.seed_indptr[sources[0] + 1] - first)
        else:
            if walk.distant and count > 4:
                look_ahead(walk, <int64_t*>walk.slack, sources)
            degree = walk.indptr[sources[0] + 1] - walk.indptr[sources[0]]
            leaves = count_twins(walk, sources, count) if walk.onward and self.factors is None else 0
            self.sow(walk.indices + walk.indptr[sources[0]] if leaves else sources, &all_mass, 1)
        self.for_leaves = leaves > 0
        self.strict = self.factors is not None or degree > HUB_DEGREE * max(<double>walk.edges / self.spare_node, 1)
        while True:
            while walk.head < walk.tail and walk.head <= LOG_LENGTH + walk.touches and not self.is_spent(k):
                self.work += push_level(walk, <int64_t*>walk.slack, self.spare_node, poll)
            self.take_stock()
            factor = self.next_factor(k)
            if not factor:
                break
            self.magnify(factor)
        # The best k move to lists that `row` leaves alone.
        self.chosen = keep_largest(walk.targets, walk.queue, self.chosen, k, <int32_t*>walk.before)
        memcpy(walk.keys, walk.targets, self.chosen * sizeof(int32_t))
        memcpy(walk.doubts, walk.queue, self.chosen * sizeof(int32_t))
        return max(leaves, 1)

    cdef int64_t row(self, int64_t twin, int32_t source, int64_t k, int32_t** nodes, int32_t** keys) noexcept nogil:
        cdef Walk* walk = &self.walk
        cdef const int64_t* places = <int64_t*>walk.slack
        cdef float* scores = <float*>walk.targets
        cdef int64_t i, size = self.chosen
        cdef double own = 0, total = 1 - self.lost
        nodes[0], keys[0] = walk.queue, walk.targets
        if self.factors is not None:
            for i in range(size):
                scores[i] = (<float*>walk.keys)[i] / total
            return size
        if self.for_leaves:  # a leaf's row is alpha at itself, and 1 - alpha times the row of its neighbour
            own = self.alpha / walk.onward
            total += own
            own += walk.estimates[places[source]] if places[source] >= 0 else 0
            size = twin_row(walk, <int32_t*>walk.doubts, size, k, source, min(own, 1))
        for i in range(size):
            scores[i] = (own if own and walk.queue[i] == source else walk.estimates[places[walk.queue[i]]]) / total
        return size

    cdef void end(self) noexcept nogil:
        cdef int64_t* slack = <int64_t*>self.walk.slack
        cdef const int64_t* resting = <int64_t*>self.walk.resting
        cdef const int32_t* touched = self.walk.touched
        cdef int64_t i
        for i in range(self.walk.touches):
            slack[touched[i]] = resting[i]

    cdef int sow(self, const int32_t* seeds, const double* shares, int64_t count) except -1 nogil:
        cdef Walk* walk = &self.walk
        cdef int64_t* slack = <int64_t*>walk.slack
        cdef int64_t i
        if count + 4 * STRIDE > walk.capacity:
            reserve(walk, 2 * count + 4 * STRIDE)
        self.reached = max(self.eps, 2.0 ** (EDGE_BITS - 61)) if self.eps else FIRST_EPS
        walk.unit = self.reached / walk.threshold
        for i in range(count):
            walk.touched[i] = walk.queue[i] = seeds[i]
            (<int64_t*>walk.resting)[i] = slack[seeds[i]]
            slack[seeds[i]] += even(shares[i] / walk.unit) + TOUCHED
        slack[self.spare_node] = TOUCHED  # so that it is neither listed nor ever due
        self.sown = walk.touches = walk.tail = count
        walk.head = self.known = self.work = 0
        self.lost = 0
        return 0

    cdef bint is_spent(self, int64_t k) noexcept nogil:
        """Whether the walk has reached its limit of work, or the end of what float32 scores can tell apart."""
        return not self.eps and (self.work * self.alpha > 2.0**20 + 2.0**12 * k or self.reached < 1e-30)

    cdef void take_stock(self) noexcept nogil:
        """List each touched node's estimate and inflow, and in `shares` its residual."""
        cdef Walk* walk = &self.walk
        cdef int64_t* slack = <int64_t*>walk.slack
        cdef int64_t* left = <int64_t*>walk.shares
        cdef const int64_t* resting = <int64_t*>walk.resting
        cdef const int64_t* pushed = <int64_t*>walk.residuals
        cdef const int32_t* touched = walk.touched
        cdef const int32_t* queue = walk.queue
        cdef double* settled = walk.settled
        cdef float* estimates = walk.estimates
        cdef float* inflows = walk.inflows
        cdef float* fills = <float*>walk.residuals
        cdef int64_t i, total = 0, volume = 0, touches = walk.touches
        cdef int32_t fullest = 0
        cdef double unit = self.alpha * walk.unit
        memset(settled + self.known, 0, (touches - self.known) * sizeof(double))
        for i in range(touches):
            left[i], slack[touched[i]] = slack[touched[i]] - TOUCHED - resting[i], i
        for i in range(walk.head):
            settled[slack[queue[i]]] += unit * pushed[i]
        for i in range(touches):
            total, volume = total + left[i], volume - resting[i]
            estimates[i] = <float>(settled[i] + unit * as_double(left[i]))
        for i in range(touches):
            inflows[i] = <int32_t>(<uint64_t>-resting[i] >> EDGE_BITS)
            fills[i] = <float>as_double(left[i]) / inflows[i]
            fullest = max(fullest, (<int32_t*>fills)[i])
        if self.inflows is not None:
            for i in range(touches):
                inflows[i] = self.inflows[touched[i]]
        self.known, self.volume, self.fullest = touches, volume >> EDGE_BITS, (<float*>&fullest)[0] / walk.threshold
        self.unsettled = walk.onward * walk.unit * total
        self.lost += walk.unit * (slack[self.spare_node] - TOUCHED)
        slack[self.spare_node] = TOUCHED

    cdef int64_t next_factor(self, int64_t k) noexcept nogil:
        """By how much the next stage lowers eps. If none is needed, that is 0, and the row is chosen."""
        cdef double excess
        if self.walk.head < self.walk.tail and not self.is_spent(k):
            return 1  # the stage has only paused, to empty its log
        if not self.eps:
            if self.is_settled(k) or self.is_spent(k) or not self.fullest:
                return 0
            return <int64_t>min(GROWTH / min(self.fullest, 1), 1024)
        excess = self.reached / (self.eps * (1 - self.lost))  # rescaling the row also rescales its residuals
        if excess > 1 + 1e-9 and self.fullest:
            return <int64_t>min(excess + 1, 16)
        memcpy(self.walk.keys, self.walk.estimates, self.walk.touches * sizeof(float))
        self.choose(k)
        return 0

    cdef void magnify(self, int64_t factor) noexcept nogil:
        cdef Walk* walk = &self.walk
        cdef int64_t* slack = <int64_t*>walk.slack
        cdef const int64_t* left = <int64_t*>walk.shares
        cdef const int64_t* resting = <int64_t*>walk.resting
        cdef const int32_t* touched = walk.touched
        cdef int32_t* queue = walk.queue
        cdef int64_t i, armed, tail = 0
        for i in range(walk.touches):
            slack[touched[i]] = armed = resting[i] + TOUCHED + factor * left[i]
            queue[tail] = touched[i]
            tail += armed >= 0
        walk.head, walk.tail = 0, tail
        self.reached, walk.unit = self.reached / factor, walk.unit / factor

    cdef bint is_settled(self, int64_t k) noexcept nogil:
        """Choose the best k + 1 nodes, and say whether the best k are right, near enough."""
        cdef Walk* walk = &self.walk
        cdef double allowed = MISPLACED_SHARE * k + MISPLACED_NODES
        cdef int64_t i
        self.guess()
        self.choose(k + 1)
        if self.chosen <= k:  # a short row is right once no other node can be reached
            for i in range(walk.touches):
                if not walk.settled[i]:
                    return False
            return True
        if self.border() < self.untouched_score():
            return False
        if self.misplaced() <= allowed:
            return True
        if not self.pull():
            return False
        self.choose(k + 1)
        return self.misplaced() <= allowed

    cdef double untouched_score(self) noexcept nogil:
        """What a node that the walk has not touched may score: from a few edges, or as a hub from anywhere."""
        cdef double edges = UNTOUCHED_EDGES if self.factors is None else 1
        cdef double near = edges * self.alpha * self.reached * self.fullest, inflow = 0
        cdef int64_t i
        for i in range(self.hubs.shape[0]):
            if (<int64_t*>self.walk.slack)[self.hubs[i]] < 0:
                inflow = max(inflow, self.hub_inflows[i] * (1 if self.factors is None else self.factors[self.hubs[i]]))
                if inflow >= self.hub_inflows[i]:  # later hubs have less
                    break
        return max(near, UNTOUCHED_GUESS * self.unsettled * inflow / self.walk.edges)

    cdef double staying_share(self) noexcept nogil:
        """How much of the unsettled mass stays near. Where pushes keep finding new nodes, as in a tree, little does."""
        cdef double returns = PRIOR_RETURNS + self.work - (self.walk.touches - self.sown)
        cdef double chances = PRIOR_RETURNS + self.work
        cdef int64_t i
        for i in range(self.sown):  # the first edges say nothing: they lead to new nodes in any graph
            chances -= -(<int64_t*>self.walk.resting)[i] >> EDGE_BITS
        returns /= FULL_RETURNS * chances
        return min(returns * returns + self.volume / (FULL_VOLUME * max(self.walk.edges, 1)), 1)

    cdef void guess(self) noexcept nogil:
        """Fill `keys` with the guesses, and `doubts`."""
        cdef Walk* walk = &self.walk
        cdef const float* estimates = walk.estimates
        cdef const float* inflows = walk.inflows
        cdef float* guesses = <float*>walk.keys
        cdef float* doubts = walk.doubts
        cdef double stay = self.staying_share()
        cdef float far_rate = self.unsettled / max(walk.edges, 1), near_rate = stay * self.unsettled / self.volume
        cdef float near_limit = stay * NEAR_LIMIT
        cdef float one_edge = stay * EDGE_DOUBT * self.alpha * self.reached * self.fullest
        cdef float near_guess = NEAR_GUESS, near_doubt = NEAR_DOUBT, far_guess = FAR_GUESS, far_doubt = FAR_DOUBT
        cdef float near, far, zero = 0, one = 1
        cdef int64_t i
        for i in range(walk.touches):
            near, far = min(near_rate * inflows[i], near_limit * estimates[i]), far_rate * inflows[i]
            guesses[i] = min(estimates[i] + near_guess * near + far_guess * far, one if estimates[i] else zero)
            doubts[i] = near_doubt * near + far_doubt * far + one_edge
        if self.factors is not None:
            self.list_factors()
            for i in range(walk.touches):
                guesses[i], doubts[i] = guesses[i] * walk.factors[i], doubts[i] * walk.factors[i] + FLT_MIN

    cdef void list_factors(self) noexcept nogil:
        """Each touched node's factor, or 0 if the walk starts there or one edge before."""
        cdef Walk* walk = &self.walk
        cdef const int64_t* places = <int64_t*>walk.slack
        cdef int64_t i, edge
        for i in range(walk.touches):
            walk.factors[i] = self.factors[walk.touched[i]]
        for i in range(self.sown):  # these have pushed, so their neighbours have places
            walk.factors[i] = 0
            for edge in range(walk.indptr[walk.touched[i]], walk.indptr[walk.touched[i] + 1]):
                walk.factors[places[walk.indices[edge]]] = 0

    cdef void choose(self, int64_t k) noexcept nogil:
        """Put the nodes with the k largest keys into `queue`, and these keys into `targets`."""
        cdef Walk* walk = &self.walk
        memcpy(walk.targets, walk.keys, walk.touches * sizeof(int32_t))
        memcpy(walk.queue, walk.touched, walk.touches * sizeof(int32_t))
        self.chosen = keep_largest(walk.targets, walk.queue, walk.touches, k, <int32_t*>walk.before)

    cdef float border(self) noexcept nogil:
        """Halfway between the two smallest guesses that are chosen."""
        cdef const float* guesses = <float*>self.walk.targets
        cdef float last = 1, before_last = 1
        cdef int64_t i
        for i in range(self.chosen):
            last, before_last = min(last, guesses[i]), min(before_last, max(last, guesses[i]))
        return (last + before_last) / 2

    cdef double misplaced(self) noexcept nogil:
        """How many nodes are likely to be on the wrong side of the border."""
        cdef const float* guesses = <float*>self.walk.keys
        cdef const float* doubts = self.walk.doubts
        cdef const double* settled = self.walk.settled
        cdef float border = self.border(), leeway = TOLERANCE * border, zero = 0, one = 1, even_odds = CERTAIN // 2
        cdef float overlap
        cdef int64_t i, total = 0
        for i in range(self.walk.touches):
            overlap = max(one - (fabsf(guesses[i] - border) + leeway) / doubts[i], zero)
            # Nodes that still tie after they have pushed are taken for equals, as the leaves of a star are.
            total += <int32_t>(even_odds * overlap * overlap) * ((guesses[i] != border) | (<float>settled[i] == zero))
        return <double>total / CERTAIN

    cdef bint pull(self) noexcept nogil:
        """Give each doubtful node what its in-neighbours would push to it, unless another stage is the better buy."""
        cdef Walk* walk = &self.walk
        cdef const int32_t* touched = walk.touched
        cdef int32_t* doubtful = <int32_t*>walk.before
        cdef int32_t* is_doubtful = doubtful + walk.capacity
        cdef uint16_t* fills = &self.fills[0]
        cdef const float* residuals = <float*>walk.residuals
        cdef float* guesses = <float*>walk.keys
        cdef float* doubts = walk.doubts
        cdef float border = self.border(), full = (1 << FILL_BITS) - 1, per_fill = 2.0 ** (FILL_BITS - EDGE_BITS)
        cdef int64_t i, j, count, cost = 0, touches = walk.touches
        cdef double near, far, factor
        cdef double caution = STRICT_DOUBT if self.strict else min(max(SMALL_ALPHA / self.alpha, 1), STRICT_DOUBT)
        if self.in_indptr is None:
            return False
        for i in range(touches):
            doubtful[i], is_doubtful[i] = i, fabsf(guesses[i] - border) < doubts[i]
        count = keep_at_least(is_doubtful, doubtful, touches, 1)
        for j in range(count):
            cost += self.in_indptr[touched[doubtful[j]] + 1] - self.in_indptr[touched[doubtful[j]]]
        if cost > PULL_EDGES * self.work:
            return False
        for i in range(touches):
            fills[touched[i]] = <uint16_t>min(residuals[i] * per_fill, full)
        for j in range(count):
            i = doubtful[j]
            near = walk.onward * self.reached * self.fills_before(touched[i]) / (1 << FILL_BITS)
            far = self.unsettled * walk.inflows[i] / walk.edges
            walk.estimates[i] += self.alpha * near
            near, far, factor = walk.onward * near, walk.onward * far, 1 if self.factors is None else walk.factors[i]
            if walk.estimates[i]:
                guesses[i] = factor * min(walk.estimates[i] + PULLED_NEAR_GUESS * near + PULLED_FAR_GUESS * far, 1)
            doubts[i] = caution * factor * (PULLED_DOUBT * (near + far) + PULLED_GAP_DOUBT * fabs(near - far)) + FLT_MIN
        for i in range(walk.touches):
            fills[touched[i]] = 0
        return True

    cdef int64_t fills_before(self, int32_t node) noexcept nogil:
        """The sum over a node's in-edges of their flow times the fill at their start."""
        cdef const uint16_t* fills = &self.fills[0]
        cdef int64_t edge, total = 0
        if self.in_flows is None:
            for edge in range(self.in_indptr[node], self.in_indptr[node + 1]):
                total += fills[self.in_indices[edge]]
        else:
            for edge in range(self.in_indptr[node], self.in_indptr[node + 1]):
                total += <int64_t>(fills[self.in_indices[edge]] * self.in_flows[edge])
        return total
