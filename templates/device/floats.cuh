// The floats of fewer than 32 bits. They only store: arithmetic converts them to float.
namespace ks {

// `magnitude`, the bits of a finite float with no sign, rounded to nearest even in a narrower format.
template <int Mantissa, int Bias>
KS_FN KS_UNWATCHED uint32_t round_bits(uint32_t magnitude) {
  constexpr int dropped = 23 - Mantissa;
  constexpr uint32_t smallest_normal = (128 - Bias) << 23;
  if (magnitude < smallest_normal) {
    // Adding a number whose last place is the format's smallest step makes the hardware round.
    constexpr uint32_t anchor = smallest_normal + (dropped << 23);
    return bitcast<uint32_t>(bitcast<float>(magnitude) + bitcast<float>(anchor)) - anchor;
  }
  const uint32_t odd = magnitude >> dropped & 1;
  return (magnitude - ((127 - Bias) << 23) + (1 << (dropped - 1)) - 1 + odd) >> dropped;
}

// The float that `magnitude`, the bits of a finite number of a narrower format with no sign, stands for.
template <int Mantissa, int Bias>
KS_FN KS_UNWATCHED float widen_bits(uint32_t magnitude) {
  if (magnitude >> Mantissa) return bitcast<float>((magnitude << (23 - Mantissa)) + ((127 - Bias) << 23));
  return float(magnitude) * bitcast<float>((128 - Bias - Mantissa) << 23);
}

KS_FN KS_UNWATCHED float widen_half(uint16_t bits) {
  float value;
#ifdef __CUDA_ARCH__
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
#else
  const uint32_t magnitude = bits & 0x7fff;
  if (magnitude >= 0x7c00) value = bitcast<float>(0x7f800000 | magnitude << 13);
  else value = widen_bits<10, 15>(magnitude);
  if (bits & 0x8000) value = -value;
#endif
  return value;
}

}  // namespace ks

struct float16 {
  uint16_t bits;

  float16() = default;
  KS_FN float16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const uint32_t all = ks::bitcast<uint32_t>(value), magnitude = all & 0x7fffffff;
    if (magnitude > 0x7f800000) bits = 0x7fff;
    else bits = (all >> 16 & 0x8000) | (magnitude >= 0x47800000 ? 0x7c00 : ks::round_bits<10, 15>(magnitude));
#endif
  }
  KS_FN operator float() const { return ks::widen_half(bits); }
};

struct bfloat16 {
  uint16_t bits;

  bfloat16() = default;
  KS_FN bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const uint32_t all = ks::bitcast<uint32_t>(value);
    bits = value != value ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
#endif
  }
  KS_FN operator float() const { return ks::bitcast<float>(uint32_t(bits) << 16); }
};

struct float8_e4m3fn {
  uint8_t bits;

  float8_e4m3fn() = default;
  KS_FN float8_e4m3fn(float value) {
#if __CUDA_ARCH__ >= 890
    uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    bits = pair;
#else
    const uint32_t all = ks::bitcast<uint32_t>(value), magnitude = all & 0x7fffffff;
    if (magnitude > 0x7f800000) bits = 0x7f;
    else bits = (all >> 24 & 0x80) | (magnitude >= 0x43e00000 ? 0x7e : ks::round_bits<3, 7>(magnitude));
#endif
  }
  KS_FN operator float() const {
#if __CUDA_ARCH__ >= 890
    uint32_t pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(uint16_t(bits)));
    return ks::bitcast<float16>(uint16_t(pair));
#else
    const uint32_t magnitude = bits & 0x7f;
    const float value = magnitude == 0x7f ? ks::bitcast<float>(0x7fffffff) : ks::widen_bits<3, 7>(magnitude);
    return bits & 0x80 ? -value : value;
#endif
  }
};
