// Merge the accumulators of a group: a power of two of neighbouring threads, or several blocks.
namespace ks {

template <class State>
struct Words {
  static_assert(sizeof(State) % 4 == 0, "a state is moved in whole words");
  static constexpr int count = sizeof(State) / 4;
  uint32_t words[count];
};

template <class State, class Shuffle>
KS_FN State shuffled(State state, Shuffle shuffle) {
  auto moved = bitcast<Words<State>>(state);
#pragma unroll
  for (int i = 0; i < moved.count; ++i) moved.words[i] = shuffle(moved.words[i]);
  return bitcast<State>(moved);
}

// Leave the result of each run of `threads` lanes, or of the whole warp, in all of them. The states must
// commute.
template <class... State>
KS_FN void merge_in_warp(int threads, State&... states) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    const auto from_partner = [=](uint32_t word) { return __shfl_xor_sync(0xffffffff, word, distance); };
    if (distance < threads) (states.merge(shuffled(states, from_partner)), ...);
  }
}

template <class State>
KS_FN void publish(State* of_warp, State state) {
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = state;
}

// Each run of `warps` lanes gets what the warps of its group have published.
template <class State>
KS_FN State collect(const State* of_warp, int warps) {
  return of_warp[(threadIdx.x / 32 & -warps) + (threadIdx.x & (warps - 1))];
}

// Each lane gets what one warp of the block has published, or nothing.
template <class State>
KS_FN State collect_block(const State* of_warp) {
  return threadIdx.x % 32 < blockDim.x / 32 ? of_warp[threadIdx.x % 32] : State::empty();
}

// Room for any state in memory.
struct alignas(16) Parcel {
  uint32_t words[4];

  template <class State>
  KS_FN void put(State state) {
    static_assert(sizeof(State) <= sizeof(Parcel), "a state is too large to pass between kernels");
    *reinterpret_cast<Words<State>*>(words) = bitcast<Words<State>>(state);
  }
  template <class State>
  KS_FN State get() const {
    return bitcast<State>(*reinterpret_cast<const Words<State>*>(words));
  }
};

// Hand a block's result to the next kernel.
template <class State>
KS_FN void leave_partial(uint64_t* partials, int64_t block, State state) {
  if (threadIdx.x == 0) reinterpret_cast<Parcel*>(partials)[block].put(state);
}

// Share the results of `count` blocks of the last kernel among this block's threads, which then merge them.
// One loop serves all the states, so that their loads overlap.
template <int N, class... State>
KS_FN void take_partials(const uint64_t* const (&partials)[N], int64_t first, int count, State&... states) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const uint64_t* const* next = partials;
    (states.merge(reinterpret_cast<const Parcel*>(*next++)[first + i].get<State>()), ...);
  }
}

}  // namespace ks
