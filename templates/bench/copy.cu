// The ceiling for a kernel that only moves memory: 16 bytes an access, and no other work.

template <int UNROLL>
__device__ void copy(const uint4* source, uint4* target, long long count) {
#if __CUDA_ARCH__ >= 900
  // The generated kernels may start while the one before them drains, so their ceiling may too.
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  const long long first = (long long)blockIdx.x * blockDim.x * UNROLL + threadIdx.x;
  uint4 held[UNROLL];
#pragma unroll
  for (int i = 0; i < UNROLL; ++i) {
    if (first + i * blockDim.x < count) held[i] = source[first + i * blockDim.x];
  }
#pragma unroll
  for (int i = 0; i < UNROLL; ++i) {
    if (first + i * blockDim.x < count) target[first + i * blockDim.x] = held[i];
  }
}

extern "C" __global__ void copy_1(const uint4* source, uint4* target, long long count) {
  copy<1>(source, target, count);
}

extern "C" __global__ void copy_2(const uint4* source, uint4* target, long long count) {
  copy<2>(source, target, count);
}

extern "C" __global__ void copy_4(const uint4* source, uint4* target, long long count) {
  copy<4>(source, target, count);
}
