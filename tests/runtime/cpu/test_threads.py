"""Correct kernels give the right result, plain and checked, and the checked run reports nothing."""

import numpy as np
import pytest

from kernspec.codegen.errors import DeviceError

SOURCE = r"""
constexpr unsigned ALL = 0xffffffff;
__constant__ int primes[4] = {2, 3, 5, 7};
__device__ const float halves[2] = {0.5f, 1.5f};
__device__ unsigned finished;

KERNEL places(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = 1000 * block + thread;
}
KERNEL tables(float* out) { out[threadIdx.x] = primes[threadIdx.x] * halves[threadIdx.x % 2]; }

template <class T> __device__ T block_sum(T value) {
  __shared__ T partial[32];
  for (int step = 16; step; step /= 2) value += __shfl_down_sync(ALL, value, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  T total = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) total += partial[warp];
  __syncthreads();
  return total;
}
KERNEL row_sums(const int* x, int* out) {
  const int total = block_sum(x[blockIdx.x * blockDim.x + threadIdx.x]) + block_sum(1.0f);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

namespace helpers {
extern __shared__ __align__(16) unsigned char bytes[];
template <class T> __device__ T* pool() {
  extern __shared__ int words[];
  return (T*)words;
}
}
template <class T> __device__ T* pool() {
  extern __shared__ long long longs[];
  return (T*)longs;
}
KERNEL dynamic(const int* x, int* out) {
  extern __shared__ int row[];
  row[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  const int other = blockDim.x - 1 - threadIdx.x;
  out[threadIdx.x] = pool<int>()[other] + helpers::pool<int>()[other] + ((int*)helpers::bytes)[other];
}

KERNEL shuffles(long long* out) {
  const int lane = threadIdx.x;
  long long* mine = out + 10 * lane;
  mine[0] = __shfl_sync(ALL, (1ll << 40) + lane, 35);
  mine[1] = __shfl_sync(ALL, lane, 1, 8);
  mine[2] = __shfl_up_sync(ALL, double(lane), 3, 16);
  mine[3] = __shfl_down_sync(ALL, float(lane), 3, 16);
  mine[4] = __shfl_xor_sync(ALL, short(-lane), 5);
  mine[5] = __ballot_sync(ALL, lane % 3 == 0);
  mine[6] = 2 * __any_sync(ALL, lane == 7) + __all_sync(ALL, lane != 7);
  mine[7] = lane < 8 ? __shfl_sync(0xff, lane, 7) : __shfl_sync(~0xffu, lane, 8);
  mine[8] = __match_any_sync(ALL, lane / 4);
  mine[9] = __reduce_add_sync(ALL, lane);
}
KERNEL votes(int* out) {
  const int count = __syncthreads_count(threadIdx.x % 3 == 0);
  const int any = __syncthreads_or(threadIdx.x == 69), all = __syncthreads_and(threadIdx.x != 69);
  out[threadIdx.x] = 100 * count + 10 * any + all;
}
KERNEL ended_lanes(unsigned* out) {
  if (threadIdx.x >= 5) return;
  out[threadIdx.x] = __ballot_sync(ALL, 1);
}
KERNEL through_the_warp(int* out) {
  __shared__ alignas(32) short slots[64];
  slots[threadIdx.x] = threadIdx.x;
  __syncwarp(threadIdx.x % 32 < 16 ? 0xffff : 0xffff0000);
  out[threadIdx.x] = slots[threadIdx.x ^ 15];
}

KERNEL atomics(int* ints, unsigned long long* longs, float* floats, double* doubles, unsigned short* shorts) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(ints, 2), atomicSub(ints + 1, 1), atomicMin(ints + 2, -i), atomicMax(ints + 3, i);
  atomicOr(ints + 4, 1 << i % 8), atomicXor(ints + 5, i + 1), atomicAnd(ints + 6, ~(1 << i % 8));
  atomicInc((unsigned*)ints + 7, 99), atomicDec((unsigned*)ints + 8, 99), atomicExch(ints + 9, 42);
  atomicAdd(longs, 1ull << 33), atomicAdd(floats, 0.5f), atomicAdd(doubles, 0.25);
  unsigned short old = shorts[i % 2], guess;
  do {
    guess = old;
    old = atomicCAS(shorts + i % 2, guess, (unsigned short)(guess + 1));
  } while (old != guess);
}
KERNEL under_a_lock(int* lock, int* total) {
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *total += 1;
  __threadfence();
  atomicExch(lock, 0);
}
KERNEL last_block_sums(int* partial, int* total) {
  __shared__ bool last;
  partial[blockIdx.x * blockDim.x + threadIdx.x] = blockIdx.x;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
  __syncthreads();
  if (last)
    for (int i = threadIdx.x; i < gridDim.x * blockDim.x; i += blockDim.x) atomicAdd(total, partial[i]);
}
KERNEL chain(volatile int* ready, int* sums) {
  if (threadIdx.x == 0 && blockIdx.x)
    while (!ready[blockIdx.x - 1]) {}
  __syncwarp();
  const int i = blockIdx.x * 32 + threadIdx.x;
  sums[i] = 1 + (blockIdx.x ? sums[(i - 32) ^ 1] : 0);
  __syncwarp();
  if (threadIdx.x == 31) __threadfence(), ready[blockIdx.x] = 1;
}
KERNEL exchanged_in(int* out) {
  __shared__ int word;
  atomicExch(&word, -1);
  __syncthreads();
  out[threadIdx.x] = word;
}
KERNEL same_flag(int* found) { *found = 1; }
KERNEL vectors(const float* x, float* y) {
  struct Padded { char tag; double value; __device__ Padded() {} };
  __shared__ Padded padded[4];
  const float4 v = __ldg((const float4*)x + threadIdx.x);
  padded[threadIdx.x].tag = 1, padded[threadIdx.x].value = v.x;
  const Padded copy = padded[threadIdx.x];
  ((float4*)y)[threadIdx.x] = make_float4(v.w, v.z, v.y, copy.value);
}
"""

COOPERATIVE = r"""
KERNEL rotate(unsigned* arrived, int* values, int steps) {
  __shared__ int own;
  if (threadIdx.x == 0) own = blockIdx.x;
  for (int step = 0; step < steps; ++step) {
    int* current = values + step % 2 * gridDim.x;
    __syncthreads();
    if (threadIdx.x == 33) current[blockIdx.x] = own;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(arrived, 1);
      while (*(volatile unsigned*)arrived < (step + 1) * gridDim.x) {}
    }
    __syncthreads();
    if (threadIdx.x == 1) own += current[(blockIdx.x + 1) % gridDim.x];
  }
}
KERNEL tagged(unsigned long long* words, int* out) {
  // The threads that wait come first, so they must let the one that writes run.
  if (threadIdx.x == blockDim.x - 1) atomicExch(words + blockIdx.x, 1ull << 32 | blockIdx.x);
  if (threadIdx.x >= gridDim.x) return;
  unsigned long long word;
  while ((word = __ldcv(words + threadIdx.x)) >> 32 != 1) __nanosleep(20);
  out[blockIdx.x * gridDim.x + threadIdx.x] = int(word);
}
"""


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "checked"])
def checked(request):
    return request.param


@pytest.fixture(scope="module")
def run(kernels, checked):
    return kernels(SOURCE, checked).run


@pytest.fixture(scope="module")
def run_together(kernels, checked):
    return kernels(COOPERATIVE, checked, cooperative=True).run


def zeros(size, dtype=np.int32):
    return np.zeros(size, dtype)


@pytest.mark.parametrize("independent", [False, True])
def test_every_thread_of_a_three_dimensional_launch_knows_its_place(kernels, checked, independent):
    out = zeros((24, 30))
    kernels(SOURCE, checked, independent_threads=independent).run("places", (2, 3, 4), (5, 3, 2), out)
    assert (out == 1000 * np.arange(24)[:, None] + np.arange(30)).all()


def test_constant_tables_are_read(run):
    run("tables", 1, 4, out := zeros(4, np.float32))
    assert out.tolist() == [1, 4.5, 2.5, 10.5]


@pytest.mark.parametrize("threads", [32, 1024])
def test_blocks_reduce_through_shuffles_and_shared_memory(run, threads):
    x = np.random.default_rng(0).integers(-99, 99, (40, threads), np.int32)
    run("row_sums", 40, threads, x, out := zeros(40))
    assert (out == x.sum(1) + threads).all()


def test_every_extern_shared_array_is_the_same_memory(run):
    x = np.arange(70, dtype=np.int32)
    run("dynamic", 1, 70, x, out := zeros(70), shared_bytes=280)
    assert (out == 3 * x[::-1]).all()


def test_warp_operations_follow_cuda(run):
    run("shuffles", 1, 32, out := zeros((32, 10), np.int64))
    for lane, got in enumerate(out.tolist()):
        assert got == [
            2**40 + 3,
            lane // 8 * 8 + 1,
            lane - 3 if lane % 16 >= 3 else lane,
            lane + 3 if lane % 16 < 13 else lane,
            -(lane ^ 5),
            0x49249249,
            2,
            7 if lane < 8 else 8,
            15 << lane // 4 * 4,
            496,
        ]


def test_barriers_count_votes(run):
    run("votes", 1, 70, out := zeros(70))
    assert (out == 2410).all()


def test_a_warp_does_not_wait_for_lanes_that_have_ended(run):
    run("ended_lanes", 1, 32, out := zeros(5, np.uint32))
    assert (out == 31).all()


def test_part_of_a_warp_shares_narrow_values_after_syncwarp(run):
    run("through_the_warp", 1, 64, out := zeros(64))
    assert (out == np.arange(64) ^ 15).all()


def test_atomics_of_every_width_lose_no_update(run):
    ints = np.array([0, 0, 0, 0, 0, 0, -1, 0, 0, 0], np.int32)
    others = [zeros(1, np.uint64), zeros(1, np.float32), zeros(1, np.float64), zeros(2, np.uint16)]
    run("atomics", 64, 64, ints, *others)
    assert ints.tolist() == [8192, -4096, -4095, 4095, 255, 4096, -256, 96, 4, 42]
    assert [each.tolist() for each in others] == [[2**45], [2048], [1024], [2048, 2048]]


def test_a_lock_orders_plain_accesses(run):
    run("under_a_lock", 6, 40, zeros(1), total := zeros(1))
    assert total[0] == 240


def test_the_last_block_sees_what_the_others_wrote(run):
    for _ in range(2):
        run("last_block_sums", 50, 64, zeros(3200), total := zeros(1))
        assert total[0] == 64 * sum(range(50))


def test_a_block_may_wait_for_the_one_before_it(run):
    run("chain", 300, 32, zeros(300), sums := zeros((300, 32)))
    assert (sums == np.arange(1, 301)[:, None]).all()


def test_an_atomic_exchange_gives_shared_memory_its_first_value(run):
    run("exchanged_in", 1, 40, out := zeros(40))
    assert (out == -1).all()


def test_many_threads_may_store_the_same_value(run):
    run("same_flag", 3, 64, found := zeros(1))
    assert found[0] == 1


def test_vectors_and_padded_structs_are_copied(run):
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    run("vectors", 1, 4, x, y := np.zeros_like(x))
    assert (y == x[:, ::-1]).all()


@pytest.mark.parametrize("sm_count", [1, 8, 132])
def test_blocks_of_a_cooperative_grid_meet_and_keep_their_shared_memory(run_together, sm_count):
    values = zeros((2, sm_count))
    run_together("rotate", sm_count, 64, zeros(1, np.uint32), values, 5, sm_count=sm_count)
    expected = np.arange(sm_count)
    for _ in range(4):
        expected = expected + np.roll(expected, -1)
    assert (values[0] == expected).all()


def test_threads_that_wait_on_tagged_words_let_their_own_block_run(run_together):
    run_together("tagged", 8, 64, zeros(8, np.uint64), out := zeros((8, 8)), sm_count=8)
    assert (out == np.arange(8)).all()


def test_a_cooperative_grid_must_fit(run_together):
    with pytest.raises(DeviceError, match="cooperative with 9 blocks, and only 8"):
        run_together("tagged", 9, 64, zeros(9, np.uint64), zeros((9, 9)), sm_count=8)


@pytest.mark.parametrize(
    ("grid", "block", "shared_bytes", "problem"),
    [
        ((1, 65536), 1, 0, "its grid is"),
        (1, 0, 0, "its block is"),
        (1, (64, 32), 0, "2048 threads"),
        (1, 1, 2**20, "bytes of shared memory"),
    ],
)
def test_sizes_that_a_gpu_refuses_are_refused(run, grid, block, shared_bytes, problem):
    with pytest.raises(DeviceError, match=problem):
        run("same_flag", grid, block, zeros(1), shared_bytes=shared_bytes)
