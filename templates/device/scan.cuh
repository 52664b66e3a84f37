// Prefix sums over one tile, in two steps with a barrier between them.
// Each warp holds a run of the tile: slot after slot, in a slot thread after thread, in a thread lane after lane.
namespace ks {

// The sum of `term` over the earlier threads of the warp, and in `total` over all of them.
template <class T>
KS_FN T scan_threads(T term, T& total) {
  const int thread = threadIdx.x % 32;
  T sum = term;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const T earlier = __shfl_up_sync(0xffffffff, sum, distance);
    if (thread >= distance) sum += earlier;
  }
  total = __shfl_sync(0xffffffff, sum, 31);
  if constexpr (T(0.5) == T(0)) {
    return sum - term;
  } else {  // a float that has been added cannot be taken away again
    const T before = __shfl_up_sync(0xffffffff, sum, 1);
    return thread == 0 ? T(0) : before;
  }
}

// Replace each of a thread's terms by the sum of the warp's earlier ones, and leave the warp's total.
template <int Slots, int Lanes, class T>
KS_FN void scan_warp(T* terms, T* of_warp) {
  T before_slot = 0;
#pragma unroll
  for (int slot = 0; slot < Slots; ++slot) {
    T in_thread = 0, before_lane[Lanes], total;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      before_lane[lane] = in_thread;
      in_thread += terms[slot * Lanes + lane];
    }
    const T before_thread = before_slot + scan_threads(in_thread, total);
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) terms[slot * Lanes + lane] = before_thread + before_lane[lane];
    before_slot += total;
  }
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = before_slot;
}

// `carry` plus the totals of the earlier warps. Then the whole tile is added to `carry`.
template <class T, class Total>
KS_FN Total before_warp(const T* of_warp, Total& carry) {
  const int thread = threadIdx.x % 32, warp = threadIdx.x / 32;
  const T total_of_one = thread < blockDim.x / 32 ? of_warp[thread] : T(0);
  T before, total;
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 4 && T(0.5) == T(0)) {
    before = __reduce_add_sync(0xffffffff, thread < warp ? total_of_one : 0);
    total = __reduce_add_sync(0xffffffff, total_of_one);
  } else
#endif
    before = __shfl_sync(0xffffffff, scan_threads(total_of_one, total), warp);
  const Total result = carry + before;
  carry += total;
  return result;
}

}  // namespace ks
