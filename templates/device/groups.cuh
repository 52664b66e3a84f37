// Merge the accumulators of a group: a power of two of neighbouring threads, or several blocks.
namespace ks {

template <class State>
struct Words {
  static constexpr int count = sizeof(State) / 4;
  uint32_t words[count];
};

template <class State>
KS_FN State from_partner(State state, int distance) {
  auto moved = bitcast<Words<State>>(state);
#pragma unroll
  for (int i = 0; i < moved.count; ++i) moved.words[i] = __shfl_xor_sync(0xffffffff, moved.words[i], distance);
  return bitcast<State>(moved);
}

template <class... State>
KS_FN void merge_in_warp(int threads, State&... states) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    if (distance < threads) (states.merge(from_partner(states, distance)), ...);
  }
}

// Room for any state in memory.
struct alignas(16) Parcel {
  uint32_t words[4];

  template <class State>
  KS_FN void put(State state) {
    *reinterpret_cast<Words<State>*>(words) = bitcast<Words<State>>(state);
  }
  template <class State>
  KS_FN State get() const {
    return bitcast<State>(*reinterpret_cast<const Words<State>*>(words));
  }
};

// Leave the whole group's result in each of its threads. Every thread of the block must call it.
// Each Site has shared memory of its own, which saves the barrier that would guard its reuse.
template <int Site, class... State>
KS_FN void merge_in_group(int threads, State&... states) {
  merge_in_warp(threads, states...);
  if (threads <= 32) return;
  __shared__ Parcel of_warp[sizeof...(State)][32];
  const int warp = threadIdx.x / 32, warps = threads / 32;
  int sent = 0, received = 0;
  if (threadIdx.x % 32 == 0) (of_warp[sent++][warp].put(states), ...);
  __syncthreads();
  const int source = (warp & -warps) + (threadIdx.x & (warps - 1));
  ((states = of_warp[received++][source].template get<State>()), ...);
  merge_in_warp(warps, states...);
}

// Hand a block's result to the next kernel.
template <class State>
KS_FN void leave_partial(uint64_t* partials, int64_t block, State state) {
  if (threadIdx.x == 0) reinterpret_cast<Parcel*>(partials)[block].put(state);
}

// Share the results of `count` blocks of the last kernel among this block's threads, for merge_in_group.
template <class State>
KS_FN void take_partials(const uint64_t* partials, int64_t first, int count, State& state) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    state.merge(reinterpret_cast<const Parcel*>(partials)[first + i].get<State>());
  }
}

}  // namespace ks
