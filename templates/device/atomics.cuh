// The atomic addition behind `+=`.
namespace ks {

KS_FN void add_to(float* total, float term) { atomicAdd(total, term); }
KS_FN void add_to(double* total, double term) { atomicAdd(total, term); }
KS_FN void add_to(int32_t* total, int32_t term) { atomicAdd(total, term); }
KS_FN void add_to(uint32_t* total, uint32_t term) { atomicAdd(total, term); }
KS_FN void add_to(uint64_t* total, uint64_t term) { atomicAdd(total, term); }
KS_FN void add_to(int64_t* total, int64_t term) { atomicAdd(reinterpret_cast<uint64_t*>(total), uint64_t(term)); }

// The types of 16 bits have no addition that rounds once, so the sum is swapped in.
template <class T, class Term>
KS_FN void add_to(T* total, Term term) {
  uint16_t* const bits = reinterpret_cast<uint16_t*>(total);
  uint16_t expected, found = 0;
  do {
    expected = found;
    found = atomicCAS(bits, expected, bitcast<uint16_t>(T(Term(bitcast<T>(expected)) + term)));
  } while (found != expected);
}

}  // namespace ks
