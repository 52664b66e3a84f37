// Turns a kernel and its packed parameters into what the runtime calls.

// The runtime finds the shared variables by their distance from this one.
__thread char ks_cpu_anchor;
KS_EXPORT char* ks_cpu_find_anchor() { return &ks_cpu_anchor; }

namespace ks_cpu {

#ifdef KS_CHECKED
#define KS_UNCHECKED __attribute__((no_sanitize("thread", "alignment")))
#else
#define KS_UNCHECKED  // a kernel that is inlined here must keep the hooks on its volatile reads
#endif

KS_UNCHECKED static void enter(const Place* place) { ks_cpu_place = *place; }

// `At` holds the offset of each parameter.
template <auto kernel, bool whole_block, int... At> struct Entry {
  template <class... Params> KS_UNCHECKED static void unpack(void (*)(Params...), const char* params) {
    static_assert(sizeof...(Params) == sizeof...(At), "the kernel's parameters are not those of its launch");
    if constexpr (whole_block)
      run_block<Params...>(*(const Params*)(params + At)...);
    else
      kernel(*(const Params*)(params + At)...);
  }

  template <class... Params> static void run_block(Params... params) {
    const uint3 size = blockDim;
    for (unsigned z = 0; z < size.z; ++z)
      for (unsigned y = 0; y < size.y; ++y) {
        threadIdx.z = z, threadIdx.y = y;
        for (unsigned x = 0; x < size.x; ++x) {
          threadIdx.x = x;
          kernel(params...);
        }
      }
  }

  KS_UNCHECKED static void run(const char* params) { unpack(kernel, params); }
  static constexpr Kernel entry = {enter, run, whole_block};
};

}  // namespace ks_cpu
