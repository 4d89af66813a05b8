# Arithmetic on vectors whose lane l belongs to head l % pack.

cdef extern from *:
    """
    #define TARGET_STEP 0x9E3779B1u
    #define SOURCE_STEP 0x85EBCA77u
    #define HEAD_STEP 0xC2B2AE3Du
    """
    # An entry's dropout counter is seed + target * TARGET_STEP + source * SOURCE_STEP + head * HEAD_STEP.
    const uint32_t TARGET_STEP, SOURCE_STEP, HEAD_STEP

cdef enum:
    LINE = 64  # bytes in a cache line
    AT_ONCE = 4  # vectors that `exponentiate` takes

cdef struct Dropout:
    uint32_t seed
    uint32_t threshold  # of 2 ** 24; 0 turns dropout off
    float scale


cdef inline int64_t vectors_for(int64_t floats) noexcept nogil:
    return (floats + LANES - 1) // LANES


cdef inline vec* aligned(void* memory) noexcept nogil:
    return <vec*>((<uintptr_t>memory + LINE - 1) & ~(<uintptr_t>LINE - 1))


cdef inline vec load_some(const float* values, int64_t count) noexcept nogil:
    """Up to LANES values, then zeros."""
    return (<const vec*>values)[0] if count >= LANES else load_first(values, <int>count)


cdef inline void store_some(float* values, vec part, int64_t count) noexcept nogil:
    if count >= LANES:
        (<vec*>values)[0] = part
    elif constant(count):
        memcpy(values, &part, count * sizeof(float))
    else:
        store_first(values, part, <int>count)


cdef inline vec per_entry(const void* values, int pack) noexcept nogil:
    """Repeat each of LANES / pack values for all its heads. Reads a whole vector."""
    if pack == LANES:
        return splat((<const float*>values)[0])
    cdef vec part = (<const vec*>values)[0]
    return shuffle(part, part, lane_numbers() // isplat(pack))


cdef inline vec combine_at(vec x, int distance, int pack, bint maximum) noexcept nogil:
    if distance < pack or distance >= LANES:
        return x
    cdef vec other = shuffle(x, x, lane_numbers() ^ isplat(distance))
    return larger(x, other) if maximum else x + other


cdef inline vec combine_heads(vec x, int pack, bint maximum) noexcept nogil:
    x = combine_at(combine_at(x, 8, pack, maximum), 4, pack, maximum)
    return combine_at(combine_at(x, 2, pack, maximum), 1, pack, maximum)


cdef inline vec head_sums(vec x, int pack) noexcept nogil:
    """Each lane becomes the sum of its head's lanes."""
    return combine_heads(x, pack, False)


cdef inline vec head_maxima(vec x, int pack) noexcept nogil:
    return combine_heads(x, pack, True)


cdef inline vec fold_two(vec a, vec b, int run, int span) noexcept nogil:
    """Add neighbouring runs of lanes. In each `span` of lanes, a's sums fill the low half and b's the high half."""
    cdef ivec place = lane_numbers() & isplat(span // 2 - 1)
    cdef ivec side = (lane_numbers() & isplat(span // 2)) * isplat(2 * LANES // span)
    cdef ivec first = (lane_numbers() & isplat(-span)) + side + place + (place & isplat(-run))
    return shuffle(a, b, first) + shuffle(a, b, first + isplat(run))


cdef inline vec fold_quads(const vec* x, int pack) noexcept nogil:
    """Fold 4 / pack vectors within each run of 4 lanes, where shuffles are cheapest."""
    if pack == 1:
        return fold_two(fold_two(x[0], x[1], 1, 4), fold_two(x[2], x[3], 1, 4), 1, 4)
    return fold_two(x[0], x[1], 2, 4) if pack == 2 else x[0]


cdef inline vec fold_octets(const vec* x, int pack) noexcept nogil:
    return fold_two(fold_quads(x, pack), fold_quads(x + 4 // pack, pack), 4, LANES)


cdef inline vec fold(const vec* x, int pack) noexcept nogil:
    """The head sums of LANES / pack vectors, side by side in one."""
    if LANES == 4:
        return fold_quads(x, pack)
    if LANES == 8:
        return x[0] if pack == 8 else fold_octets(x, pack)
    if pack == 8:
        return fold_two(x[0], x[1], 8, LANES)
    return fold_two(fold_octets(x, pack), fold_octets(x + 8 // pack, pack), 4, LANES)


cdef inline vec magnitude(vec x) noexcept nogil:
    return as_float(as_int(x) & isplat(0x7FFFFFFF))


cdef inline void exponentiate(vec* x, int count) noexcept nogil:
    """exp(x) for x <= 0, in place. Below exp(-60) it is 0, since denormal weights would be slow.

    Each step waits for the one before, so several vectors take their steps in turn.
    """
    cdef vec rounder = splat(12583039.0)  # 1.5 * 2 ** 23 + 127: adding it leaves an exponent in the low bits
    cdef vec shifted[AT_ONCE]
    cdef vec rest[AT_ONCE]
    cdef vec series[AT_ONCE]
    cdef int k
    for k in range(count):
        shifted[k] = x[k] * splat(1.44269504) + rounder
    for k in range(count):
        rest[k] = x[k] * splat(1.44269504) - (shifted[k] - rounder)
    # A minimax fit of 2 ** rest, within 1e-7.
    for k in range(count):
        series[k] = (splat(0.00132647274) * rest[k] + splat(0.00967151297)) * rest[k] + splat(0.0555073375)
    for k in range(count):
        series[k] = series[k] * rest[k] + splat(0.240222421)
    for k in range(count):
        series[k] = series[k] * rest[k] + splat(0.693146978)
    for k in range(count):
        series[k] = series[k] * rest[k] + splat(1)
    for k in range(count):
        x[k] = unless_less(x[k], splat(-60), series[k] * as_float(<ivec>(<uvec>as_int(shifted[k]) << 23)))


cdef inline vec log_of_positive(vec x) noexcept nogil:
    cdef ivec power = (as_int(x) - isplat(0x3F3504F3)) >> 23  # leaves a mantissa between √½ and √2
    cdef vec mantissa = as_float(as_int(x) - power * isplat(1 << 23))
    cdef vec t = (mantissa - splat(1)) / (mantissa + splat(1))
    cdef vec square = t * t
    cdef vec series = ((square * splat(2.0 / 7) + splat(2.0 / 5)) * square + splat(2.0 / 3)) * square + splat(2)
    return series * t + to_float(power) * splat(0.693147181)


cdef Dropout make_dropout(double rate, uint64_t seed) noexcept:
    return Dropout(<uint32_t>seed, <uint32_t>(rate * (1 << 24)), 1 / (1 - rate) if rate < 1 else 0)


cdef inline vec keep_factors(const Dropout* dropout, uvec counter) noexcept nogil:
    """0 or 1 / (1 - rate) for each counter, by MurmurHash3's finaliser."""
    counter = (counter ^ (counter >> 16)) * usplat(0x85EBCA6BU)
    counter = (counter ^ (counter >> 13)) * usplat(0xC2B2AE35U)
    return blend(iless(<ivec>(counter >> 8), isplat(dropout.threshold)), splat(0), splat(dropout.scale))
