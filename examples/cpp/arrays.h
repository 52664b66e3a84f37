// What an application would have of its own: GPU memory, a stream, and a reader for .npy files.
// It calls the driver through dlopen, so that the example needs no CUDA header either.
#pragma once

#include <dlfcn.h>

#include <fstream>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernspec.h"

template <class... Arguments>
void cuda(const char* function, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const entry = driver ? dlsym(driver, function) : nullptr;
  if (!entry) throw std::runtime_error("there is no CUDA driver");
  const int result = reinterpret_cast<int (*)(Arguments...)>(entry)(arguments...);
  if (result) throw std::runtime_error(std::string(function) + " failed with " + std::to_string(result));
}

inline void* open_stream() {
  int device = 0;
  void *context = nullptr, *stream = nullptr;
  cuda("cuInit", 0u);
  cuda("cuDeviceGet", &device, 0);
  cuda("cuDevicePrimaryCtxRetain", &context, device);
  cuda("cuCtxSetCurrent", context);
  cuda("cuStreamCreate", &stream, 0u);
  return stream;
}

// The program is short, and its memory goes when it ends.
inline void* allocate(size_t bytes) {
  void* memory = nullptr;
  if (bytes) cuda("cuMemAlloc_v2", &memory, bytes);
  return memory;
}

struct HostArray {
  kernspec_tensor form{};
  std::string bytes;

  // Reads a dense int32, float16 or float32 array, as np.save writes it.
  explicit HostArray(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string header;
    if (!std::getline(file.ignore(10), header)) throw std::runtime_error("cannot read " + path);
    bytes.assign(std::istreambuf_iterator<char>(file), {});
    const auto is = [&](const char* code) { return header.find(code) != std::string::npos; };
    form.dtype = is("'<i4'") ? KERNSPEC_INT32 : is("'<f2'") ? KERNSPEC_FLOAT16 : KERNSPEC_FLOAT32;
    std::istringstream shape(header.substr(header.find('(') + 1));
    for (int64_t length; form.rank < KERNSPEC_MAX_RANK && shape >> length; shape.ignore()) {
      form.shape[form.rank++] = length;
    }
  }

  // A tensor on the GPU with this array's dtype and shape, and none of its values.
  kernspec_tensor empty_on_gpu() const {
    kernspec_tensor tensor = form;
    tensor.data = allocate(bytes.size());
    return tensor;
  }

  kernspec_tensor on_gpu() const {
    const kernspec_tensor tensor = empty_on_gpu();
    cuda("cuMemcpyHtoD_v2", tensor.data, bytes.data(), bytes.size());
    return tensor;
  }
};

inline std::string download(const kernspec_tensor& tensor, size_t size) {
  std::string bytes(size, '\0');
  cuda("cuMemcpyDtoH_v2", bytes.data(), tensor.data, size);
  return bytes;
}
