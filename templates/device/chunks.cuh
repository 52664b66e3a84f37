// Wide accesses beyond a plain pack's: chunks that cover neighbouring elements, and cache hints.
namespace ks {

// As load_pack from `row + column`, which lies inside the row, but it reads nothing from `limit` on.
template <int N, class T>
KS_FN Pack<T, N> load_within(const T* row, int64_t column, int64_t limit, bool active = true) {
  constexpr int count = (sizeof(T) * N + 3) / 4;
  Pack<uint32_t, count> words = {};
  // The tensor's last elements come before the wide load, so that the usual way waits for nothing.
#pragma unroll 1
  for (int byte = (limit & (N - 1)) * sizeof(T); byte-- > 0;) {
    if (column != (limit & -N)) break;
#pragma unroll
    for (int i = count - 1; i > 0; --i) words[i] = words[i] << 8 | words[i - 1] >> 24;
    words[0] = words[0] << 8 | load(reinterpret_cast<const uint8_t*>(row + column) + byte, active);
    active &= byte > 0;
  }
  const auto cut = bitcast<Pack<Pack<T, N>, sizeof(words) / sizeof(Pack<T, N>)>>(words)[0];
  return load(reinterpret_cast<const Pack<T, N>*>(row + column), active, cut);
}

// The mask of a pack's elements from `begin` up to `end`.
KS_FN KS_UNWATCHED uint32_t elements_between(int begin, int end) { return (1u << end) - (1u << begin); }

template <class T, int N, class... Others>
KS_FN auto joined(Pack<T, N> first, Others... others) {
  constexpr int count = 1 + sizeof...(Others);
  return bitcast<Pack<T, N * count>>(Pack<Pack<T, N>, count>{{first, others...}});
}

// The bytes from `skipped` on, which is below 16. No index varies, so they stay in registers.
template <class T, int N>
KS_FN Pack<T, N> skipping(int skipped, Pack<T, N> values) {
  constexpr int count = N / 4;
  auto words = bitcast<Pack<uint32_t, count>>(values);
#pragma unroll
  for (int distance = 2; distance > 0; --distance) {
#pragma unroll
    for (int i = 0; i + distance < count; ++i) {
      words[i] = skipped & 4 * distance ? words[i + distance] : words[i];
    }
  }
#pragma unroll
  for (int i = 0; i < count; ++i) {
    words[i] = (uint64_t(words[i + 1 < count ? i + 1 : i]) << 32 | words[i]) >> 8 * (skipped & 3);
  }
  return bitcast<Pack<T, N>>(words);
}

// For what is not read again, so that it leaves the caches first.
template <int N, class T>
KS_FN Pack<T, N> load_pack_last(const T* from, bool active = true) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Pack<T, N>) == 16) {
    Pack<uint32_t, 4> words = {};
    asm volatile(KS_IF_ACTIVE("%5", "ld.global.cs.v4.b32 {%0, %1, %2, %3}, [%4]")
                 : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
                 : "l"(from), "r"(int(active)));
    return bitcast<Pack<T, N>>(words);
  }
#endif
  return load_pack<N>(from, active);
}

template <int N, class T>
KS_FN void store_pack_last(T* to, Pack<T, N> values, bool active = true) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(values) == 16) {
    const auto words = bitcast<Pack<uint32_t, 4>>(values);
    asm volatile(KS_IF_ACTIVE("%5", "st.global.cs.v4.b32 [%4], {%0, %1, %2, %3}")
                 :: "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "l"(to), "r"(int(active))
                 : "memory");
    return;
  }
#endif
  store_pack(to, values, active);
}

// Start to bring what a later step will load into the L2 cache. It takes no register, and cannot fault.
KS_FN void prefetch(const void* from, bool active = true) {
#ifdef __CUDA_ARCH__
  asm volatile(KS_IF_ACTIVE("%1", "prefetch.global.L2 [%0]") :: "l"(from), "r"(int(active)));
#endif
}

// Store a run in aligned chunks of Width elements.
template <int Width, class T, int N>
KS_FN void store_chunks(T* to, Pack<T, N> values, bool active = true) {
  const auto chunks = bitcast<Pack<Pack<T, Width>, N / Width>>(values);
#pragma unroll
  for (int i = 0; i < N / Width; ++i) store_pack(to + i * Width, chunks[i], active);
}

}  // namespace ks
