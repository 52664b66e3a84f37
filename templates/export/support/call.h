// One call: its workspace and its launches, all of which are checked before the first one starts.

constexpr int WORKSPACE_ALIGNMENT = 256;
constexpr bool OR_THE_SAME = true;

class Call {
 public:
  // A query only sizes the workspace. It ignores addresses, and covers every layout that they could give.
  const bool is_query;
  size_t workspace_needed = 0;
  Queue queue;

  explicit Call(void* stream) : is_query(true), queue(stream) {}
  Call(void* workspace, size_t bytes, void* stream)
      : is_query(false), queue(stream), workspace_(workspace), workspace_bytes_(workspace ? bytes : 0) {}

  void check_memory(const Tensor& tensor) {
    if (is_query) return;
    tensors_.push_back(&tensor);
    check_address(tensor);
    if (has_memory(tensor)) queue.will_touch(tensor.passed.data);
  }

  void check_apart(const Tensor& written, const Tensor& other, bool or_the_same = false) const {
    if (is_query || !has_memory(written) || !has_memory(other) || (or_the_same && aliased(written, other))) return;
    if (Footprint(written).meets(Footprint(other))) {
      fail(KERNSPEC_BAD_ARGUMENT, "%s is written, and shares memory with %s", written.name, other.name);
    }
  }

  // Whether to plan the variant whose dtypes and static values match, given what else it assumes.
  bool takes(bool layouts_suit) {
    is_exported_ = true;
    used_ = 0;
    if (is_planned_ || !(is_query || layouts_suit)) return false;
    is_planned_ = !is_query;
    return true;
  }

  uint64_t reserve(const char* name, const Number& dtype, Axes shape) {
    Number bytes = info(dtype).size;
    for (const Number& length : shape) bytes = bytes * bounded(name, length, 0, INT64_MAX);
    const size_t start = used_;
    const Number padded = ceil_div(bytes, WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT;
    used_ = bounded("the workspace's size", start + padded, 0, INT64_MAX);
    workspace_needed = std::max(workspace_needed, used_);
    return bytes ? reinterpret_cast<uintptr_t>(workspace_) + start : 0;
  }

  // Scratch that the caller leaves out is dense, also for a kernel that takes any strides.
  uint64_t reserve(Tensor& scratch, const Number& dtype, Axes shape) {
    if (given(scratch)) return scratch.address;
    const uint64_t address = reserve(scratch.name, dtype, shape);
    uint64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0;) {
      const auto length = static_cast<uint64_t>(shape.begin()[axis].as_whole());
      scratch.strides[axis] = length > 1 ? static_cast<int64_t>(stride) : 0;
      stride *= length;
    }
    return address;
  }

  void plan(const Launch& launch, Axes grid, std::initializer_list<uint64_t> parameters) {
    if (all(list(grid))) queue.add(launch, grid, parameters);
  }

  // The last statement of an operation, while its tensors are still alive.
  void finish(const char* exported) {
    if (!is_exported_) fail(KERNSPEC_NOT_EXPORTED, "no exported variant fits the call; there are: %s", exported);
    if (is_query) return;
    if (!is_planned_) refuse_layout();
    check_workspace();
    queue.start();
  }

 private:
  [[noreturn]] void refuse_layout() const {
    for (const Tensor* tensor : tensors_) {
      if (!tensor->suits(UNALIGNED)) fail(KERNSPEC_BAD_ARGUMENT, "%s must be contiguous for this kernel", tensor->name);
    }
    fail(KERNSPEC_NOT_EXPORTED, "no exported variant fits the way that these tensors share memory");
  }

  void check_workspace() const {
    if (!workspace_needed) return;
    if (workspace_bytes_ < workspace_needed) {
      fail(KERNSPEC_BAD_ARGUMENT, "the workspace has %zu bytes, and the call needs %zu", workspace_bytes_, workspace_needed);
    }
    if (reinterpret_cast<uintptr_t>(workspace_) % ALIGNMENT) {
      fail(KERNSPEC_BAD_ARGUMENT, "the workspace is not aligned to %d bytes", ALIGNMENT);
    }
    const kernspec_tensor bytes{workspace_, KERNSPEC_UINT8, 1, {static_cast<int64_t>(workspace_needed)}, nullptr};
    const Tensor workspace("the workspace", bytes, 1, WRITTEN);
    for (const Tensor* tensor : tensors_) check_apart(workspace, *tensor);
  }

  void* workspace_ = nullptr;
  size_t workspace_bytes_ = 0;
  size_t used_ = 0;
  bool is_exported_ = false;
  bool is_planned_ = false;
  std::vector<const Tensor*> tensors_;
};
