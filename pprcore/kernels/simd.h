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
