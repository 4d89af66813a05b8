"""Fused graph attention, and the sparse product and dropout that share its parts.

Heads are processed in groups of `pack`. A group's features are first copied into a
table of aligned vectors in which lane l belongs to head l % pack. Weighting and
summing then never cross lanes, whatever the number of heads and channels. A few
narrow heads would leave the lanes empty, and go through narrow.pxi instead.

Nothing is saved for the backward pass. It recomputes each row's softmax, then walks
the transposed matrix, so every output has one writer. Work is cut into tasks by the
problem alone, so the thread count never changes a bit of the result.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from simd cimport *

import numpy as np

include "lanes.pxi"
include "rows.pxi"
include "stages.pxi"
include "narrow.pxi"

cdef extern from "<sched.h>" nogil:
    int sched_yield()

# Finished calls leave their tables here, since fresh memory costs a quarter of a call in page faults.
idle_tables = []
LARGEST_KEPT_TABLE = 2**22  # floats

ctypedef void (*TaskRunner)(Plan*, const Row*, int64_t) noexcept nogil
ctypedef void (*Worker)(void*) noexcept nogil
ctypedef void (*ParallelRegion)(Worker, void*, unsigned, unsigned) noexcept nogil


cdef inline void run_version(Plan* plan, const Row* row, int64_t task, int pack, int quads) noexcept nogil:
    if plan.v2:
        run_stage(plan, row, task, pack, quads, True, False)
    else:
        run_stage(plan, row, task, pack, quads, False, False)


# A function for each layout, compiled with its constants. In one large function, the loops would run out of registers.
cdef void run_product(Plan* plan, const Row* row, int64_t task) noexcept nogil:
    run_stage(plan, row, task, 1, 0, False, True)


cdef void run_one_quad(Plan* plan, const Row* row, int64_t task) noexcept nogil:
    run_version(plan, row, task, 1, 1)


cdef void run_two_quads(Plan* plan, const Row* row, int64_t task) noexcept nogil:
    run_version(plan, row, task, 1, 2)


cdef void run_one_head(Plan* plan, const Row* row, int64_t task) noexcept nogil:
    run_version(plan, row, task, 1, 0)


cdef void run_two_heads(Plan* plan, const Row* row, int64_t task) noexcept nogil:
    run_version(plan, row, task, 2, 0)


cdef void run_four_heads(Plan* plan, const Row* row, int64_t task) noexcept nogil:
    run_version(plan, row, task, 4, 0)


cdef void run_eight_heads(Plan* plan, const Row* row, int64_t task) noexcept nogil:
    if LANES >= 8:
        run_version(plan, row, task, 8, 0)


cdef TaskRunner runner_for(const Plan* plan) noexcept nogil:
    if plan.kind == PRODUCT:
        return run_product
    if plan.quads:
        return run_one_quad if plan.quads == 1 else run_two_quads
    if plan.pack <= 2:
        return run_one_head if plan.pack == 1 else run_two_heads
    return run_four_heads if plan.pack == 4 else run_eight_heads


cdef void work(void* shared) noexcept nogil:
    """Claim tasks until none is left. Any number of threads may join, at any time."""
    cdef Plan* plan = <Plan*>shared
    cdef Row rows[TOGETHER]
    cdef int count = TOGETHER if plan.quads else 1
    cdef void* memory = allocate_rows(rows, count, max(plan.longest_row, BLOCK), plan.pack, plan.vectors)
    cdef int64_t task
    while memory != NULL:
        task = atomic_increment(&plan.claimed)
        if task >= plan.groups * plan.stages * plan.chunks:
            break
        while atomic_read(&plan.finished) < task - task % plan.chunks:  # the stage before is not done
            sched_yield()
        runner_for(plan)(plan, rows, task)
        atomic_increment(&plan.finished)
    free(memory)


cdef int64_t read_csr(
    Csr* csr, const int64_t[::1] indptr, const int32_t[::1] indices, const float[::1] values, int64_t columns
) except -1:
    """Check the row offsets and return the longest row. Columns are checked as they are read."""
    cdef int64_t i, longest = 0, shortest = 0, lowest = 0
    csr.rows, csr.columns, csr.entries = indptr.shape[0] - 1, columns, indices.shape[0]
    if csr.rows < 0 or indptr[0] != 0 or indptr[csr.rows] != csr.entries or values.shape[0] != csr.entries:
        raise ValueError("neighbors is corrupt: indptr, indices and scores disagree in length")
    if columns == 0 and csr.entries:
        raise ValueError("neighbors has entries, but there are no nodes")
    csr.indptr = &indptr[0]
    if csr.entries:
        csr.indices, csr.values = &indices[0], &values[0]
    for i in range(csr.rows):
        lowest = min(lowest, indptr[i])
        longest = max(longest, indptr[i + 1] - indptr[i])
        shortest = min(shortest, indptr[i + 1] - indptr[i])
    if shortest < 0 or lowest < 0:
        raise ValueError("neighbors is corrupt: indptr decreases")
    return longest


cdef int choose_pack(int64_t heads, int64_t channels) noexcept:
    cdef int pack = 1
    while heads % (2 * pack) == 0 and 2 * pack <= min(8, LANES) and 2 * pack * channels <= PACKED_WIDTH:
        pack *= 2
    return pack


cdef class KernelCall:
    """One call of a kernel. Set it up, let threads `work` on it, then call `finish`.

    The caller checks that the dense arrays' shapes agree; see `pprcore.kernels.fused`.
    """

    cdef Plan plan
    cdef list held, spare_tables, tables
    cdef object parameter_gradients
    cdef readonly int64_t chunks

    def __init__(self, matrix, source, double dropout, uint64_t seed):
        """`matrix` is (indptr, indices, values); `source` is (columns, heads, channels)."""
        cdef Plan* plan = &self.plan
        self.held, self.tables = [matrix], []
        self.spare_tables = idle_tables.pop() if idle_tables else []
        plan.source = self.address(source)
        plan.heads, plan.channels = source.shape[1:]
        plan.longest_row = read_csr(&plan.matrix, matrix[0], matrix[1], matrix[2], len(source))
        plan.dropout = make_dropout(dropout, seed)

    cdef int lay_out(self, int pack, int quads) except -1:
        cdef Plan* plan = &self.plan
        plan.pack, plan.quads = pack, quads
        plan.groups = plan.heads // pack
        plan.vectors = vectors_for(pack * plan.channels)
        if not quads and plan.heads == 1 and plan.channels % LANES == 0 and <uintptr_t>plan.source % LINE == 0:
            plan.source_table = <vec*>plan.source  # it already has the table's form
        else:
            plan.source_table = self.table(narrow_vectors(plan) if quads else plan.matrix.columns * plan.vectors)
        cost = (plan.matrix.entries + ROW_COST * plan.matrix.rows + plan.matrix.columns) * (plan.vectors + 2)
        plan.chunks = self.chunks = min(1 + cost // TASK_COST, MOST_CHUNKS)
        plan.stages = 2

    cdef float* address(self, array) except? NULL:
        if array is None:
            return NULL
        if array.dtype != np.float32 or not array.flags.c_contiguous:
            raise TypeError("the native kernel takes contiguous float32 arrays")
        cdef const float[::1] flat = array.reshape(-1)
        self.held.append(array)
        return <float*>&flat[0] if len(flat) else NULL

    cdef vec* table(self, int64_t vectors) except NULL:
        size = (vectors + 1) * LANES + LINE // sizeof(float)
        table = self.spare_tables.pop(0) if self.spare_tables else None
        if table is None or len(table) < size:
            table = np.empty(size, np.float32)
        self.tables.append(table if len(table) <= LARGEST_KEPT_TABLE else None)
        return aligned(self.address(table))

    def product(self, out, bint transposed):
        """out (rows, 1, channels) = matrix @ source. `transposed` mirrors the dropout mask."""
        self.lay_out(1, 0)
        self.plan.kind = PRODUCT
        self.plan.out = self.address(out)
        self.plan.mirrored = transposed

    def scoring(self, target, att, ppr_weight, beta, edge_terms, float negative_slope, float prior_floor):
        """Set the score. `target` is None for v1; the shapes are in `pprcore.kernels.fused`."""
        cdef Plan* plan = &self.plan
        pack, quads = choose_pack(plan.heads, plan.channels), (plan.channels + 3) // 4
        if 4 * quads * pack <= NARROW:  # anything wider fills the lanes well enough
            self.lay_out(1, quads)
        else:
            self.lay_out(pack, 0)
        plan.v2 = target is not None
        plan.target, plan.edge_terms = self.address(target), self.address(edge_terms)
        plan.negative_slope, plan.prior_floor = negative_slope, prior_floor
        plan.parameters = self.table(plan.groups * parameter_vectors(plan))
        pack_parameters(plan, self.address(att), self.address(ppr_weight), self.address(beta))
        if not plan.quads:
            plan.source_terms = <float*>self.table(vectors_for(plan.matrix.columns * plan.pack))

    def forward(self, out, attention, bint wants_factors=False):
        """Write out (rows, heads, channels) and, unless it is None, attention (entries, heads).

        With `wants_factors`, `attention` gets the dropout factors instead.
        """
        self.plan.wants_factors = wants_factors
        self.plan.kind = FORWARD
        self.plan.out = self.address(out)
        self.plan.attention = self.address(attention)

    def backward(
        self, transposed, transposed_edge_terms, grad_out,
        grad_source, grad_target, grad_att, grad_ppr_weight, grad_beta, grad_edge_terms,
    ):
        """Write the gradients. `transposed` is the transpose of the matrix, as CSR arrays."""
        cdef Plan* plan = &self.plan
        self.held.append(transposed)
        read_csr(&plan.transposed, transposed[0], transposed[1], transposed[2], plan.matrix.rows)
        if plan.transposed.rows != plan.matrix.columns or plan.transposed.entries != plan.matrix.entries:
            raise ValueError("neighbors is corrupt: its transpose has another shape")
        plan.kind, plan.stages = BACKWARD, 3
        plan.grad_out = self.address(grad_out)
        plan.grad_source, plan.grad_target = self.address(grad_source), self.address(grad_target)
        plan.transposed_edge_terms = self.address(transposed_edge_terms)
        plan.grad_edge_terms = self.address(grad_edge_terms)
        if plan.quads:
            plan.chunks = self.chunks = narrow_tasks(plan)
            plan.grad_table = self.table(plan.chunks * narrow_vectors(plan))
        else:
            plan.grad_table = self.table(plan.matrix.rows * plan.vectors)
            if plan.v2:
                plan.target_table = self.table(plan.matrix.rows * plan.vectors)
            plan.records = <float*>self.table(vectors_for(plan.matrix.rows * RECORD * plan.pack))
        plan.target_term_grads = <float*>self.table(vectors_for(plan.matrix.rows * plan.pack))
        plan.partial_grads = self.table(plan.groups * plan.chunks * parameter_vectors(plan))
        self.parameter_gradients = grad_att, grad_ppr_weight, grad_beta

    def work(self):
        """Work on this thread, without the GIL."""
        with nogil:
            work(&self.plan)

    def work_in_region(self, uintptr_t gomp_parallel, unsigned threads):
        """Work on the threads of an OpenMP runtime that is already loaded."""
        with nogil:
            (<ParallelRegion>gomp_parallel)(work, &self.plan, threads, 0)

    def finish(self):
        cdef Plan* plan = &self.plan
        if atomic_read(&plan.finished) != plan.groups * plan.stages * plan.chunks:
            raise MemoryError(f"neighbors has a row of {plan.longest_row} entries, too long for memory")
        if plan.bad_index:
            raise ValueError("neighbors holds a node index that is out of range")
        if plan.kind == BACKWARD:
            att, ppr_weight, beta = self.parameter_gradients
            unpack_parameter_gradients(plan, self.address(att), self.address(ppr_weight), self.address(beta))
        idle_tables.append(self.tables + self.spare_tables)


def drop(const float[::1] values, float[::1] out, double rate, uint64_t seed):
    """Zero each value with probability `rate` and scale up the rest."""
    cdef Dropout dropout = make_dropout(rate, seed)
    cdef int64_t t, start, size = min(values.shape[0], out.shape[0])
    cdef vec part
    with nogil:
        for t in range(vectors_for(size)):
            start = t * LANES
            part = load_some(&values[start], size - start)
            part *= keep_factors(&dropout, usplat(dropout.seed) + (<uvec>lane_numbers() + usplat(start)) * usplat(SOURCE_STEP))
            store_some(&out[start], part, size - start)
