// A tensor argument: its axes as the spec declares them, and its layout.

constexpr int ALIGNMENT = 16;

enum Traits { REQUIRED = 0, OPTIONAL = 1, STARRED = 2, WRITTEN = 4 };
enum Layout { DENSE, UNALIGNED, PITCHED, STRIDED };

struct Tensor {
  const char* name;
  const kernspec_tensor& passed;
  int dtype;
  int rank;  // as declared: `*rows` is one axis
  bool written;
  bool empty = false;
  uintptr_t address = 0;
  int64_t shape[KERNSPEC_MAX_RANK + 1] = {};
  int64_t strides[KERNSPEC_MAX_RANK + 1] = {};  // in elements

  Tensor(const char* tensor_name, const kernspec_tensor& tensor, int declared_rank, int traits)
      : name(tensor_name), passed(tensor), dtype(tensor.dtype), rank(declared_rank), written(traits & WRITTEN) {
    if (dtype == KERNSPEC_ABSENT) {
      if (!(traits & OPTIONAL)) fail(KERNSPEC_BAD_ARGUMENT, "%s is required, and has no dtype", name);
      if (passed.data) fail(KERNSPEC_BAD_ARGUMENT, "%s has data, and no dtype", name);
      return;
    }
    const int least = traits & STARRED ? rank - 1 : rank;
    if (passed.rank < least || passed.rank > (traits & STARRED ? KERNSPEC_MAX_RANK : rank)) {
      fail(KERNSPEC_BAD_ARGUMENT, "%s has rank %d, expected %d%s", name, passed.rank, least,
           traits & STARRED ? " to 8" : "");
    }
    address = reinterpret_cast<uintptr_t>(passed.data);
    read_axes();
  }

  int leading_axes() const { return passed.rank - rank + 1; }
  int size() const { return DTYPES[dtype].size; }

  bool contiguous() const {
    int64_t expected = 1;
    for (int axis = rank; axis-- > 0 && !empty; expected *= shape[axis]) {
      if (shape[axis] != 1 && strides[axis] != expected) return false;
    }
    return true;
  }

  bool pitched() const {
    for (int axis = 0; axis < rank && !empty; ++axis) {
      const bool is_aligned = strides[axis] >= 0 && strides[axis] % (ALIGNMENT / size()) == 0;
      const bool suits = axis == rank - 1 ? strides[axis] == 1 : is_aligned;
      if (shape[axis] != 1 && !suits) return false;
    }
    return true;
  }

  // Whether all that a kernel compiled for `layout` assumes is true.
  bool suits(Layout layout) const {
    if (dtype == KERNSPEC_ABSENT || layout == STRIDED) return true;
    if (layout != UNALIGNED && address % ALIGNMENT && !empty) return false;
    return layout == PITCHED ? pitched() : contiguous();
  }

 private:
  void read_axes() {
    Number dense = 1, reach = 0;
    int64_t passed_strides[KERNSPEC_MAX_RANK] = {};
    for (int axis = passed.rank; axis-- > 0;) {
      const int64_t length = passed.shape[axis];
      if (length < 0) fail(KERNSPEC_BAD_ARGUMENT, "axis %d of %s has a negative length", axis, name);
      empty |= length == 0;
      passed_strides[axis] = passed.strides ? passed.strides[axis] : static_cast<int64_t>(dense.integer);
      dense = dense * max(length, 1);
      reach = reach + abs(passed_strides[axis]) * max(length - 1, 0);
      if (dense > INT64_MAX / 8 || reach > INT64_MAX / 8) {
        fail(KERNSPEC_BAD_ARGUMENT, "%s is larger than any memory", name);
      }
    }
    const int leading = leading_axes();
    for (int axis = 1; axis < rank; ++axis) {
      shape[axis] = passed.shape[leading + axis - 1];
      strides[axis] = passed_strides[leading + axis - 1];
    }
    shape[0] = 1;
    for (int axis = rank ? leading : 0; axis-- > 0; shape[0] *= passed.shape[axis]) {
      if (shape[0] == 1) {
        strides[0] = passed_strides[axis];
      } else if (passed.shape[axis] != 1 && !empty && passed_strides[axis] != strides[0] * shape[0]) {
        fail(KERNSPEC_BAD_ARGUMENT, "the leading axes of %s cannot be seen as one; make it contiguous", name);
      }
    }
    for (int axis = 0; axis < rank; ++axis) strides[axis] *= shape[axis] > 1;
  }
};

inline bool given(const Tensor& tensor) { return tensor.dtype != KERNSPEC_ABSENT; }

inline bool aliased(const Tensor& a, const Tensor& b) {
  if (!given(a) || !given(b) || a.empty || a.address != b.address) return false;
  const auto long_axes = [](const Tensor& tensor) {
    std::vector<std::pair<int64_t, int64_t>> axes;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      if (tensor.shape[axis] != 1) axes.emplace_back(tensor.shape[axis], tensor.strides[axis]);
    }
    return axes;
  };
  return a.size() == b.size() && long_axes(a) == long_axes(b);
}
