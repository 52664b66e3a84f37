// Element types, and the scalars that a call passes and a kernel takes. DTYPES is generated above.

inline const DType& info(const Number& dtype) { return DTYPES[static_cast<int>(dtype.integer)]; }

// The bits of the nearest float8_e8m0fnu, which is a power of two.
inline uint64_t power_bits(double value) {
  if (std::isnan(value)) return 255;
  if (value <= 0x1p-127) return 0;
  int exponent;
  const double fraction = std::frexp(std::clamp(value, 0x1p-126, 0x1p127), &exponent);
  return 127 + exponent - (fraction < 0.75);
}

// The bits of the nearest value in a float type of fewer than 64 bits, ties to even.
inline uint64_t float_bits(double value, const DType& type) {
  if (type.lowest.real > 0) return power_bits(value);
  const int bits = 8 * type.size, bias = (1 << (bits - type.mantissa - 2)) - 1;
  const uint64_t sign = std::signbit(value) ? 1ull << (bits - 1) : 0, nan = (1ull << (bits - 1)) - 1;
  const uint64_t infinity = nan >> type.mantissa << type.mantissa, highest = type.saturates ? nan - 1 : infinity;
  if (std::isnan(value)) return sign | nan;
  if (type.saturates) value = std::clamp(value, type.lowest.real, type.highest.real);
  if (std::isinf(value)) return sign | highest;
  const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
  const auto units = static_cast<uint64_t>(std::nearbyint(std::ldexp(std::fabs(value), type.mantissa - exponent)));
  return sign | std::min((static_cast<uint64_t>(exponent + bias - 1) << type.mantissa) + units, highest);
}

// A kernel's parameter. Hosts of CUDA are little-endian, so a narrower type reads the first bytes.
inline uint64_t pack(const Number& value, const Number& dtype) {
  const DType& type = info(dtype);
  if (!type.is_float()) return static_cast<uint64_t>(value.as_whole());
  const double real = value.as_real();
  if (type.size < 8) return float_bits(real, type);
  uint64_t bits;
  std::memcpy(&bits, &real, sizeof bits);
  return bits;
}

inline bool is_integer_of(const Number& value, const DType& type) {
  return value >= type.lowest && value <= type.highest && floor(value) == value;
}

// A scalar argument as a value of its dtype, which it must fit.
inline Number scalar(const char* name, const Number& value, const Number& dtype) {
  const DType& type = info(dtype);
  if (!given(value)) return value;
  if (type.is_float()) {
    // The largest float32 is often written with fewer digits, as 3.4028235e38, which is a little more.
    const bool fits = !std::isfinite(value.as_real()) || std::fabs(value.as_real()) < type.highest.real * (1 + 0x1p-25);
    if (fits) return value.as_real();
  } else if (is_integer_of(value, type)) {
    return floor(value);
  }
  fail(KERNSPEC_BAD_ARGUMENT, "%s is %s, which does not fit %s", name, text(value).c_str(), type.name);
}

inline int64_t size(const char* name, const Number& value, int lowest) {
  if (value < lowest) fail(KERNSPEC_BAD_ARGUMENT, "%s must be at least %d, and is %s", name, lowest, text(value).c_str());
  return static_cast<int64_t>(scalar(name, value, KERNSPEC_INT64).integer);
}

// Whether a static scalar has the value that was compiled in, once both are of its dtype.
inline bool same(const Number& value, const Number& compiled, const Number& dtype) {
  return given(value) && pack(value, dtype) == pack(compiled, dtype);
}

template <class Record>
const Record& or_zeros(const Record* record) {
  static const Record zeros{};
  return record ? *record : zeros;
}

template <class T>
Number pointed_at(const T* pointer, const Number& otherwise) {
  return pointer ? Number(*pointer) : otherwise;
}

inline bool same(const Array& array, int64_t rows, std::initializer_list<Number> compiled, const Number& dtype) {
  const auto matches = [&](const Number& a, const Number& b) { return same(a, b, dtype); };
  return given(array) && array.shape[0] == rows &&
         std::equal(array.values.begin(), array.values.end(), compiled.begin(), compiled.end(), matches);
}

// A static array, from the `values` and `shape` of its member in the header.
template <class Member>
Array host_array(const char* name, const Member& member, const Number& dtype, bool optional) {
  Array array{{}, {std::begin(member.shape), std::end(member.shape)}, name};
  Number count = 1;
  for (int64_t length : array.shape) {
    if (length < 0) fail(KERNSPEC_BAD_ARGUMENT, "%s has a negative length", name);
    count = count * length;
  }
  if (count > MAX_RANGE) fail(KERNSPEC_BAD_ARGUMENT, "%s is past the limit of %d elements", name, MAX_RANGE);
  if (count && !member.values) fail(KERNSPEC_BAD_ARGUMENT, "the values of %s are NULL", name);
  if (optional && !member.values) return {};
  for (int index = 0; index < count; ++index) array.values.push_back(scalar(name, member.values[index], dtype));
  return array;
}
