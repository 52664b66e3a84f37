// CUDA's conversions with a rounding mode, such as __float2int_rz.

namespace ks_cpu {

// A whole number as an integer: saturated, and 0 for NaN.
template <class To> inline To saturate(double x) {
  constexpr To lowest = To(-1) < 0 ? To(u64(1) << (8 * sizeof(To) - 1)) : 0, highest = ~lowest;
  return x != x ? 0 : x <= double(lowest) ? lowest : x >= double(highest) ? highest : To(x);
}

// `exact` rounded to a narrower float, towards zero (0), down (-1) or up (1).
template <class To> inline To round_towards(long double exact, int direction) {
  const To near = To(exact);
  if (direction == 0) direction = exact < 0 ? 1 : -1;
  return direction * (exact - near) > 0 ? nextafter(near, direction * To(__builtin_inf())) : near;
}

}  // namespace ks_cpu

#define KS_TO_INTEGER(From, name, To)                                                      \
  KS_FUNCTION To __##From##2##name##_rn(From x) { return ks_cpu::saturate<To>(rint(x)); }  \
  KS_FUNCTION To __##From##2##name##_rz(From x) { return ks_cpu::saturate<To>(trunc(x)); } \
  KS_FUNCTION To __##From##2##name##_rd(From x) { return ks_cpu::saturate<To>(floor(x)); } \
  KS_FUNCTION To __##From##2##name##_ru(From x) { return ks_cpu::saturate<To>(ceil(x)); }
#define KS_TO_FLOAT(name, From, To)                                                        \
  KS_FUNCTION To __##name##2##To##_rn(From x) { return To(x); }                            \
  KS_FUNCTION To __##name##2##To##_rz(From x) { return ks_cpu::round_towards<To>(x, 0); }  \
  KS_FUNCTION To __##name##2##To##_rd(From x) { return ks_cpu::round_towards<To>(x, -1); } \
  KS_FUNCTION To __##name##2##To##_ru(From x) { return ks_cpu::round_towards<To>(x, 1); }
#define KS_CONVERSIONS(name, T) \
  KS_TO_INTEGER(float, name, T) KS_TO_INTEGER(double, name, T) KS_TO_FLOAT(name, T, float) KS_TO_FLOAT(name, T, double)
KS_CONVERSIONS(int, int) KS_CONVERSIONS(uint, unsigned) KS_CONVERSIONS(ll, long long) KS_CONVERSIONS(ull, ks_cpu::u64)
KS_TO_FLOAT(double, double, float)
