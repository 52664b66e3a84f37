// Arithmetic on pairs of 16-bit floats, and on the bit fields of packed weights.
namespace ks {

// `a * b + c`, rounded once if the product or the sum is exact in a float.
template <class T>
KS_FN Pack<T, 2> fma_pair(Pack<T, 2> a, Pack<T, 2> b, Pack<T, 2> c) {
  return narrow<T>(Pack<float, 2>{{fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1])}});
}

#define KS_FMA_PAIR(T, type)                                                               \
  KS_FN Pack<T, 2> fma_pair(Pack<T, 2> a, Pack<T, 2> b, Pack<T, 2> c) {                    \
    uint32_t pair;                                                                         \
    asm("fma.rn." type " %0, %1, %2, %3;"                                                  \
        : "=r"(pair)                                                                       \
        : "r"(bitcast<uint32_t>(a)), "r"(bitcast<uint32_t>(b)), "r"(bitcast<uint32_t>(c))); \
    return bitcast<Pack<T, 2>>(pair);                                                      \
  }
#ifdef __CUDA_ARCH__
KS_FMA_PAIR(float16, "f16x2")
#endif
#if __CUDA_ARCH__ >= 800
KS_FMA_PAIR(bfloat16, "bf16x2")
#endif

template <class T, int N>
KS_FN Pack<T, N> multiplied(Pack<T, N> a, Pack<T, N> b) {
  using Pairs = Pack<Pack<T, 2>, N / 2>;
  const auto minus_zeros = bitcast<Pack<T, 2>>(0x80008000u);
  Pairs pairs = bitcast<Pairs>(a);
#pragma unroll
  for (int i = 0; i < N / 2; ++i) pairs[i] = fma_pair(pairs[i], bitcast<Pairs>(b)[i], minus_zeros);
  return bitcast<Pack<T, N>>(pairs);
}

template <class T, int N>
KS_FN Pack<T, N> multiplied(Pack<T, N> a, T factor) {
  Pack<T, N> factors;
#pragma unroll
  for (int v = 0; v < N; ++v) factors[v] = factor;
  return multiplied(a, factors);
}

// `(word >> shift & mask) + offset` as a float, for at most 8 bits. One instruction puts the field in the
// mantissa of 2^23, which is quicker than a shift and a conversion.
KS_FN float field_as_float(uint32_t word, int shift, uint32_t mask, int offset) {
#ifdef __CUDA_ARCH__
  const uint32_t bytes = word >> shift % 8 & mask * 0x01010101;
  // Its middle bytes are not used. Were it a constant, the compiler would load a register for each field.
  const uint32_t base = 0x4b000000 | threadIdx.x << 8;
  return bitcast<float>(__byte_perm(bytes, base, 0x7440 | shift / 8)) - (0x1p23f - offset);
#else
  return int(word >> shift & mask) + offset;
#endif
}

struct Field {
  uint32_t word;
  int shift;
};

// The same for a pack, where the fields and the offset fit the mantissa of T.
template <class T, int N>
KS_FN Pack<T, N> fields_as(Pack<Field, N> fields, uint32_t mask, int offset) {
  const bool is_float16 = bitcast<uint16_t>(T(1.0f)) == 0x3c00;
  const uint32_t base = is_float16 ? 0x64006400 : 0x43004300;  // 1024 or 128, twice
  const T one(1.0f), rest(float(offset - (is_float16 ? 1024 : 128)));
  Pack<Pack<T, 2>, N / 2> pairs;
#pragma unroll
  for (int i = 0; i < N / 2; ++i) {
    const Field low = fields[2 * i], high = fields[2 * i + 1];
#ifdef __CUDA_ARCH__
    const int bytes = low.shift / 8 | (4 + high.shift / 8) << 8;
    uint32_t bits = __byte_perm(low.word >> low.shift % 8, high.word >> high.shift % 8, bytes);
    // bits & mask | base
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask * 0x10001), "r"(base));
#else
    const uint32_t bits = (low.word >> low.shift & mask) | (high.word >> high.shift & mask) << 16 | base;
#endif
    pairs[i] = fma_pair(bitcast<Pack<T, 2>>(bits), Pack<T, 2>{{one, one}}, Pack<T, 2>{{rest, rest}});
  }
  return bitcast<Pack<T, N>>(pairs);
}

}  // namespace ks
