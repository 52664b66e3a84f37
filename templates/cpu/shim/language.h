// CUDA's qualifiers, built-in variables and vector types, for a C++ compiler.

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

#ifdef KS_CHECKED
// Real calls leave a stack, in which a report finds the user's line.
#define __forceinline__ inline
#define __global__
#ifdef __clang__
#define KS_UNWATCHED __attribute__((no_sanitize("thread", "undefined", "coverage")))
#else
#define KS_UNWATCHED __attribute__((no_sanitize("thread", "undefined"), no_sanitize_coverage))
#endif
#else
#define __forceinline__ inline __attribute__((always_inline))
#define __global__ inline __attribute__((always_inline))
#define KS_UNWATCHED
#endif
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __noinline__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __builtin_assume(...) ((void)0)
#define __align__(bytes) __attribute__((aligned(bytes)))
// An OS thread runs one block at a time, and the runtime swaps these variables when it changes block.
#define __shared__ thread_local __attribute__((aligned(16)))

// Follows each shared variable in a checked run, so that running off one does not land in the next.
// No name of a spec has two underscores.
#define KS_GAP(number) KS_NAMED_GAP(number)
#define KS_NAMED_GAP(number) static __thread char ks_cpu__gap_##number[1024] __attribute__((used));

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
};

// Its address is never taken, so the optimiser knows that a kernel's stores leave it alone.
static __thread ks_cpu::Place ks_cpu_place;
#define threadIdx (::ks_cpu_place.thread)
#define blockIdx (::ks_cpu_place.block)
#define blockDim (::ks_cpu_place.block_size)
#define gridDim (::ks_cpu_place.grid_size)
constexpr int warpSize = 32;

#if defined(__clang__) && defined(KS_CHECKED) && !defined(KS_VECTORS_IN_UNIONS)
// clang checks no alignment in a trivial copy. This member takes no room, and makes the copy a call.
struct ks_cpu_copied {
  ks_cpu_copied() = default;
  constexpr ks_cpu_copied(const ks_cpu_copied&) {}
  constexpr ks_cpu_copied& operator=(const ks_cpu_copied&) { return *this; }
};
#define KS_COPIED [[no_unique_address]] ks_cpu_copied ks_cpu_mark;
#else
#define KS_COPIED
#endif

// make_float4 and its kin are templates, because the compiler skips the body of one that is not used.
#define KS_VECTORS_BUT_3(name, T)                                                              \
  struct name##1 { T x; };                                                                     \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; KS_COPIED };                               \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; KS_COPIED };    \
  template <class V = name##1> constexpr V make_##name##1(T x) { return {x}; }                 \
  template <class V = name##2> constexpr V make_##name##2(T x, T y) { return {x, y}; }         \
  template <class V = name##3> constexpr V make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  template <class V = name##4> constexpr V make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
KS_VECTORS_BUT_3(uint, unsigned)

extern "C" int printf(const char*, ...);
#ifdef KS_CHECKED
// The compiler would not report the accesses of its own versions.
extern "C" void* __tsan_memcpy(void*, const void*, size_t);
extern "C" void* __tsan_memset(void*, int, size_t);
#define __builtin_memcpy __tsan_memcpy
#define __builtin_memset __tsan_memset
#endif
#define memcpy __builtin_memcpy
#define memset __builtin_memset
// Other names for the runtime's functions are labels: a spec's own name could hide what a macro spells.
KS_EXPORT __attribute__((noreturn)) void __trap() asm("ks_cpu_trap");
#define assert(...) ((__VA_ARGS__) ? (void)0 : __trap())

namespace ks_cpu {

template <class T> struct Plain { using type = T; };
template <class T> struct Plain<volatile T> { using type = T; };
template <class T> using Like = typename Plain<T>::type;  // takes no part in deduction

// The low bytes of `from`, zero-extended where `To` is wider.
template <class To, class From> inline KS_UNWATCHED To bits_as(From from) {
  union { u64 zero; From from; To to; } both = {0};
  both.from = from;
  return both.to;
}

}  // namespace ks_cpu
