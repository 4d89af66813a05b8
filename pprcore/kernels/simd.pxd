from libc.stdint cimport int32_t, int64_t, uint32_t

cdef extern from "simd.h" nogil:
    const int LANES

    # Declared as scalars so that Cython passes arithmetic through to the C compiler.
    ctypedef float vec
    ctypedef int32_t ivec
    ctypedef uint32_t uvec

    ivec lane_numbers()
    vec splat(float)
    ivec isplat(int32_t)
    uvec usplat(uint32_t)
    vec to_float(ivec)
    ivec iless "less"(ivec, ivec)
    ivec uless "less"(uvec, uvec)
    vec as_float "(vec)"(ivec)
    ivec as_int "(ivec)"(vec)
    vec blend(ivec mask, vec yes, vec no)
    vec where_less(vec a, vec b, vec yes, vec no)
    vec if_less(vec a, vec b, vec yes)
    vec unless_less(vec a, vec b, vec no)
    vec larger(vec, vec)
    vec shuffle(vec, vec, ivec order)
    vec load_first(const float*, int count)
    void store_first(float*, vec, int count)
    int store_nonzero(float* weights, uint32_t* nodes, vec weight, uvec node)
    vec per_head(const float* values, int pack)
    vec load_quads(const float* table, const uint32_t* nodes, int64_t stride, int step)
    vec load_heads(const float* table, const uint32_t* nodes, int64_t stride, int pack)
    void add_quads(float* table, const uint32_t* nodes, int64_t stride, vec)
    void add_octets(float* table, const uint32_t* nodes, vec, vec)

    bint constant "__builtin_constant_p"(int64_t)
    void prefetch(const void*)
    int64_t atomic_increment(int64_t*)
    int64_t atomic_read(int64_t*)
    bint has_avx2()
    bint has_avx512()
