// The binary search behind searchsorted.
namespace ks {

// How many of the `length` ascending elements are at most `value`.
template <class Count, class Value, class T>
KS_FN Count count_at_most(const T* elements, int64_t stride, Count length, Value value) {
  Count count = 0;
  while (length > 0) {
    const Count half = length / 2;
    const bool at_most = Value(load(elements + (count + half) * stride)) <= value;
    count += at_most ? half + 1 : 0;
    length = at_most ? length - half - 1 : half;
  }
  return count;
}

}  // namespace ks
