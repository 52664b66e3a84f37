// The few entry points of the CUDA driver that a launch needs, found with dlopen at the first call.

using Handle = void*;  // a context, a stream, a module or a function

constexpr int ERROR_INVALID_CONTEXT = 201, ERROR_NO_BINARY_FOR_GPU = 209, ERROR_NOT_SUPPORTED = 801;
constexpr int DEVICE_SM_COUNT = 16, DEVICE_MAJOR = 75, DEVICE_MINOR = 76;
constexpr int POINTER_DEVICE_ORDINAL = 9;
constexpr int FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8;
constexpr int LAUNCH_COOPERATIVE = 2, LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION = 6;
constexpr int CAPTURE_MODE_RELAXED = 2;
constexpr int RESOURCE_SM = 1;

struct LaunchAttribute {  // CUlaunchAttribute, whose value is a union of 64 bytes
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {  // CUlaunchConfig
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct alignas(8) SmResource {  // CUdevResource. CUDA 12.6 and 13 agree on its size, and on these two members
  int type;
  unsigned char internal[92];
  unsigned sm_count;
  unsigned char later[44];
};

static_assert(sizeof(SmResource) == 144, "the driver's layout");
static_assert(sizeof(LaunchAttribute) == 72 && sizeof(LaunchConfig) == 56, "the driver's layout");

inline void* find_symbol(const char* name) {
  static void* const library = [] {
    void* opened = dlopen("libcuda.so.1", RTLD_NOW);
    if (!opened) fail(KERNSPEC_DEVICE_ERROR, "no CUDA driver; install NVIDIA's, for %s: %s", OLDEST_DRIVER_WORDS, dlerror());
    return opened;
  }();
  void* symbol = dlsym(library, name);
  if (!symbol) fail(KERNSPEC_DEVICE_ERROR, "the CUDA driver lacks %s; upgrade it to %s", name, OLDEST_DRIVER_WORDS);
  return symbol;
}

inline void check_result(int result, const char* function) {
  if (result == 0) return;
  const char* name = nullptr;
  reinterpret_cast<int (*)(int, const char**)>(find_symbol("cuGetErrorName"))(result, &name);
  fail(KERNSPEC_DEVICE_ERROR, "%s failed with %s (%d)", function, name ? name : "an unknown error", result);
}

template <class... Arguments>
struct Entry {
  const char* name;
  int (*unchecked)(Arguments...) = reinterpret_cast<int (*)(Arguments...)>(find_symbol(name));

  void operator()(Arguments... arguments) const { check_result(unchecked(arguments...), name); }
};

struct Driver {
  Entry<int*> version{"cuDriverGetVersion"};
  Entry<unsigned> init{"cuInit"};
  Entry<int*, int> device{"cuDeviceGet"};
  Entry<int*, int, int> device_attribute{"cuDeviceGetAttribute"};
  Entry<Handle*, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  Entry<Handle*> current_context{"cuCtxGetCurrent"};
  Entry<Handle> push_context{"cuCtxPushCurrent_v2"};
  Entry<Handle*> pop_context{"cuCtxPopCurrent_v2"};
  Entry<int*> context_device{"cuCtxGetDevice"};
  Entry<Handle, unsigned long long*> context_id{"cuCtxGetId"};
  Entry<Handle, Handle*> stream_context{"cuStreamGetCtx"};
  Entry<Handle, Handle*> stream_green_context{"cuStreamGetGreenCtx"};
  Entry<Handle*, Handle> context_of_green{"cuCtxFromGreenCtx"};
  Entry<Handle, SmResource*, int> context_resource{"cuCtxGetDevResource"};
  Entry<void*, int, unsigned long long> pointer_attribute{"cuPointerGetAttribute"};
  Entry<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};
  Entry<Handle*, const void*> load_module{"cuModuleLoadData"};
  Entry<Handle*, Handle, const char*> module_function{"cuModuleGetFunction"};
  Entry<Handle, int, int> set_function_attribute{"cuFuncSetAttribute"};
  Entry<int*, Handle, int, size_t> blocks_per_sm{"cuOccupancyMaxActiveBlocksPerMultiprocessor"};
  Entry<const LaunchConfig*, Handle, void**, void**> launch{"cuLaunchKernelEx"};

  Driver() {
    int found = 0;
    version(&found);
    if (found < OLDEST_DRIVER) {
      fail(KERNSPEC_DEVICE_ERROR, "the driver is for CUDA %d.%d, and these kernels need %s; upgrade it",
           found / 1000, found % 1000 / 10, OLDEST_DRIVER_WORDS);
    }
    init(0);
  }
};

inline const Driver& driver() {
  static const Driver opened;
  return opened;
}
