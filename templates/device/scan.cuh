// Prefix sums over one tile. Each warp holds a run of it: term `slot` of a thread is at 32 * slot + its lane.
namespace ks {

// The sum of `term` over the earlier lanes of the warp, and in `total` over all of them.
template <class T>
KS_FN T scan_warp(T term, T& total) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const T earlier = __shfl_up_sync(0xffffffff, term, distance);
    if (lane >= distance) term += earlier;
  }
  total = __shfl_sync(0xffffffff, term, 31);
  const T before = __shfl_up_sync(0xffffffff, term, 1);
  return lane == 0 ? T(0) : before;
}

KS_FN int32_t scan_warp(bool term, int32_t& total) {
  const uint32_t votes = __ballot_sync(0xffffffff, term);
  total = __popc(votes);
  return __popc(votes & ((1u << threadIdx.x % 32) - 1));
}

// Fill `sums` with `carry` plus the earlier terms of the tile, then add the whole tile to `carry`.
// Local must hold the sum of one tile. Every thread of the block must call it.
template <class Local, class Term, class Total, int Slots>
KS_FN void scan_tile(const Term (&terms)[Slots], Total (&sums)[Slots], Total& carry) {
  __shared__ Local of_warp[32];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  Local in_warp[Slots], running = 0, total;
#pragma unroll
  for (int slot = 0; slot < Slots; ++slot) {
    in_warp[slot] = running + scan_warp(terms[slot], total);
    running += total;
  }
  if (lane == 0) of_warp[warp] = running;
  __syncthreads();
  const Local before_lane = scan_warp(lane < blockDim.x / 32 ? of_warp[lane] : Local(0), total);
  const Total before_warp = carry + __shfl_sync(0xffffffff, before_lane, warp);
#pragma unroll
  for (int slot = 0; slot < Slots; ++slot) sums[slot] = before_warp + in_warp[slot];
  carry += total;
  __syncthreads();
}

}  // namespace ks
