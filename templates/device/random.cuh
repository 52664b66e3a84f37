// Counter-based random numbers, and the count of a word's set bits.
namespace ks {

// One word of Philox4x32-10, for the counter (block's low half, its high half, 0, 0).
KS_FN uint32_t philox(uint64_t seed, uint64_t block, uint32_t word) {
  uint32_t a = block, b = block >> 32, c = 0, d = 0, key_low = seed, key_high = seed >> 32;
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t(a) * 0xd2511f53u, second = uint64_t(c) * 0xcd9e8d57u;
    a = uint32_t(second >> 32) ^ b ^ key_low, b = second;
    c = uint32_t(first >> 32) ^ d ^ key_high, d = first;
    key_low += 0x9e3779b9u, key_high += 0xbb67ae85u;
  }
  return word & 2 ? (word & 1 ? d : c) : (word & 1 ? b : a);
}

KS_FN int popcount(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __popcll(bits);
#else
  return __builtin_popcountll(bits);
#endif
}

}  // namespace ks
