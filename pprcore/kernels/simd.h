/* Vector types and the few operations on them that Cython cannot spell. */
#include <stdint.h>
#include <string.h>
#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 16
#define LANE_NUMBERS {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
#elif defined(__AVX2__)
#define LANES 8
#define LANE_NUMBERS {0, 1, 2, 3, 4, 5, 6, 7}
#else
#define LANES 4
#define LANE_NUMBERS {0, 1, 2, 3}
#endif

/* Kernels are specialised by passing constants to inline functions, so inlining is not optional. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES), aligned(4)));

#define lane_numbers() ((ivec)LANE_NUMBERS)
#define splat(x) ((float)(x) - (vec){0})
#define isplat(x) ((int32_t)(x) - (ivec){0})
#define usplat(x) ((uint32_t)(x) - (uvec){0})
#define to_float(x) __builtin_convertvector(x, vec)
#define less(a, b) ((ivec)((a) < (b)))

static CYTHON_INLINE vec blend(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* a < b ? yes : no. With AVX-512, GCC makes three dependent instructions of the generic form. */
static CYTHON_INLINE vec where_less(vec a, vec b, vec yes, vec no) {
#if LANES == 16
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
#elif LANES == 8
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
#else
    return blend(less(a, b), yes, no);
#endif
}

/* a < b ? yes : 0, which AVX2 does with a cheaper instruction than a blend. */
static CYTHON_INLINE vec if_less(vec a, vec b, vec yes) {
#if LANES == 16
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), yes);
#else
    return (vec)(less(a, b) & (ivec)yes);
#endif
}

/* a < b ? 0 : no. It lets a NaN through. */
static CYTHON_INLINE vec unless_less(vec a, vec b, vec no) {
#if LANES == 16
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ), no);
#else
    return (vec)(~less(a, b) & (ivec)no);
#endif
}

/* b if either is NaN. */
static CYTHON_INLINE vec larger(vec a, vec b) {
#if LANES == 16
    return _mm512_max_ps(a, b);
#elif LANES == 8
    return _mm256_max_ps(a, b);
#else
    return where_less(b, a, a, b);
#endif
}

/* Lane l of the result is lane order[l] of a and b laid end to end. */
static CYTHON_INLINE vec shuffle(vec a, vec b, ivec order) {
#ifdef __clang__
    vec out;
#pragma unroll
    for (int l = 0; l < LANES; l++) out[l] = order[l] < LANES ? a[order[l]] : b[order[l] - LANES];
    return out;
#else
    return __builtin_shuffle(a, b, order);
#endif
}

/* The first `count` lanes, of at most LANES. Memory past them is not touched, and is read as zeros. */
static CYTHON_INLINE vec load_first(const float* values, int count) {
#if LANES == 16
    return _mm512_maskz_loadu_ps((1u << count) - 1, values);
#elif LANES == 8
    return _mm256_maskload_ps(values, (__m256i)less(lane_numbers(), isplat(count)));
#else
    return (vec){count > 0 ? values[0] : 0, count > 1 ? values[1] : 0, count > 2 ? values[2] : 0, count > 3 ? values[3] : 0};
#endif
}

static CYTHON_INLINE void store_first(float* values, vec part, int count) {
#if LANES == 16
    _mm512_mask_storeu_ps(values, (1u << count) - 1, part);
#else
    for (int l = 0; l < LANES; l++)
        if (l < count) values[l] = part[l];
#endif
}

/* Store the lanes whose weight is not 0, and count them. Up to a whole vector of each is overwritten. */
static CYTHON_INLINE int store_nonzero(float* weights, uint32_t* nodes, vec weight, uvec node) {
#if LANES == 16
    __mmask16 kept = _mm512_cmp_ps_mask(weight, splat(0), _CMP_NEQ_UQ);
    *(vec*)weights = _mm512_maskz_compress_ps(kept, weight);
    *(vec*)nodes = _mm512_maskz_compress_ps(kept, (vec)node);
    return __builtin_popcount(kept);
#elif LANES == 8
    static const int32_t set_bits[16][4] = {
        {0}, {0}, {1}, {0, 1}, {2}, {0, 2}, {1, 2}, {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3},
    };
    int kept = _mm256_movemask_ps(_mm256_cmp_ps(weight, splat(0), _CMP_NEQ_UQ)), low = __builtin_popcount(kept & 15);
    __m256i order = _mm256_loadu2_m128i((const __m128i*)set_bits[kept >> 4], (const __m128i*)set_bits[kept & 15]);
    vec packed_weights = _mm256_permutevar_ps(weight, order), packed_nodes = _mm256_permutevar_ps((vec)node, order);
    /* The high half goes last, over what the low half left unused. */
    _mm_storeu_ps(weights, _mm256_castps256_ps128(packed_weights));
    _mm_storeu_ps(weights + low, _mm256_extractf128_ps(packed_weights, 1));
    _mm_storeu_ps((float*)nodes, _mm256_castps256_ps128(packed_nodes));
    _mm_storeu_ps((float*)nodes + low, _mm256_extractf128_ps(packed_nodes, 1));
    return __builtin_popcount(kept);
#else
    int count = 0;
    for (int l = 0; l < LANES; l++) {
        weights[count] = weight[l];
        nodes[count] = node[l];
        count += weight[l] != 0;
    }
    return count;
#endif
}

typedef double pair __attribute__((aligned(4)));
typedef double pairs __attribute__((vector_size(4 * LANES)));
typedef float quartet __attribute__((vector_size(16), aligned(4)));
typedef float octet __attribute__((vector_size(32), aligned(4)));

/* Repeat `pack` values, one per head, across the lanes. Each case is one load. */
static CYTHON_INLINE vec per_head(const float* values, int pack) {
    if (pack == 1) return splat(*values);
    if (pack == 2) return (vec)(*(pair*)values - (pairs){0});
#if LANES == 16
    return pack == 4 ? _mm512_broadcast_f32x4(*(quartet*)values) : _mm512_broadcast_f32x8(*(octet*)values);
#elif LANES == 8
    if (pack == 4) return _mm256_broadcast_ps((const __m128*)values);
#endif
    return *(vec*)values;
}

/* Lanes 4r to 4r + 3 of a vector stand for the four floats at table + nodes[step * r] * stride. */
#define QUAD(r) (*(quartet*)(table + nodes[step * (r)] * stride))

static CYTHON_INLINE vec load_quads(const float* table, const uint32_t* nodes, int64_t stride, int step) {
#if LANES == 16
    vec half = _mm512_insertf32x4(_mm512_castps128_ps512(QUAD(0)), QUAD(1), 1);
    return _mm512_insertf32x4(_mm512_insertf32x4(half, QUAD(2), 2), QUAD(3), 3);
#elif LANES == 8
    return _mm256_set_m128(QUAD(1), QUAD(0));
#else
    return QUAD(0);
#endif
}

/* The `pack` floats at table + node * stride, for each of LANES / pack nodes. */
static CYTHON_INLINE vec load_heads(const float* table, const uint32_t* nodes, int64_t stride, int pack) {
    if (pack == 1) {
        vec out = {0};
        for (int l = 0; l < LANES; l++) out[l] = table[nodes[l] * stride];
        return out;
    }
    if (pack == 2) {
        pairs out = {0};
        for (int l = 0; l < LANES / 2; l++) out[l] = *(pair*)(table + nodes[l] * stride);
        return (vec)out;
    }
    if (pack == 4) return load_quads(table, nodes, stride, 1);
#if LANES == 16
    vec low = _mm512_castps256_ps512(*(octet*)(table + nodes[0] * stride));
    return _mm512_insertf32x8(low, *(octet*)(table + nodes[1] * stride), 1);
#else
    return *(vec*)(table + nodes[0] * stride);
#endif
}

static CYTHON_INLINE void add_quads(float* table, const uint32_t* nodes, int64_t stride, vec x) {
    const int step = 4;
#if LANES == 16
    QUAD(0) += _mm512_castps512_ps128(x);
    QUAD(1) += _mm512_extractf32x4_ps(x, 1);
    QUAD(2) += _mm512_extractf32x4_ps(x, 2);
    QUAD(3) += _mm512_extractf32x4_ps(x, 3);
#elif LANES == 8
    QUAD(0) += _mm256_castps256_ps128(x);
    QUAD(1) += _mm256_extractf128_ps(x, 1);
#else
    QUAD(0) += x;
#endif
}

/* The same for nodes of eight floats, x's four and y's. Adding to each half by itself takes twice as long. */
#define OCTET(r) (*(octet*)(table + (int64_t)nodes[4 * (r)] * 8))

static CYTHON_INLINE void add_octets(float* table, const uint32_t* nodes, vec x, vec y) {
#if LANES == 16
    ivec order = {0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23};
    vec low = shuffle(x, y, order), high = shuffle(x, y, order + 8);
    OCTET(0) += _mm512_castps512_ps256(low);
    OCTET(1) += _mm512_extractf32x8_ps(low, 1);
    OCTET(2) += _mm512_castps512_ps256(high);
    OCTET(3) += _mm512_extractf32x8_ps(high, 1);
#elif LANES == 8
    OCTET(0) += _mm256_permute2f128_ps(x, y, 0x20);
    OCTET(1) += _mm256_permute2f128_ps(x, y, 0x31);
#else
    add_quads(table, nodes, 8, x);
    add_quads(table + 4, nodes, 8, y);
#endif
}

#define prefetch(address) __builtin_prefetch(address)
#define atomic_increment(counter) __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL)
#define atomic_read(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)

#if defined(__x86_64__)
#define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define has_avx512() (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
#else
#define has_avx2() 0
#define has_avx512() 0
#endif
