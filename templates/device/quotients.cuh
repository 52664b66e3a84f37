// The division of a pack by one divisor, which costs less than that of each element alone.
namespace ks {

// Each dividend over one divisor, correctly rounded. These are the steps of the GPU's own division, with one
// reciprocal and one test of the range for them all.
template <int N>
KS_FN Pack<float, N> divided(const Pack<float, N>& dividends, float divisor) {
  Pack<float, N> quotients;
#ifdef __CUDA_ARCH__
  float estimate, least = fabsf(dividends[0]), size = fabsf(divisor);
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(divisor));
  const float reciprocal = fmaf(estimate, fmaf(-divisor, estimate, 1), estimate);
#pragma unroll
  for (int v = 0; v < N; ++v) {
    const float rough = dividends[v] * reciprocal;
    quotients[v] = fmaf(fmaf(-divisor, rough, dividends[v]), reciprocal, rough);
    least = fminf(least, fabsf(dividends[v]));
    size = fmaf(quotients[v], 0, size);  // NaN once a step has overflowed
  }
  if (least >= 0x1p-70f & size >= 0x1p-40f & size <= 0x1p40f) return quotients;
#endif
#pragma unroll
  for (int v = 0; v < N; ++v) quotients[v] = dividends[v] / divisor;
  return quotients;
}

}  // namespace ks
