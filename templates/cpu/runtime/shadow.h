// The history of an area of memory: who last wrote each piece of it, and who has read it since.
#pragma once

#include "ordering.h"

namespace ks_cpu {

struct Cell {
  Event write, reads[2];
  uint32_t released;  // what a volatile or atomic read of it acquires
};

// A cell starts as wide as an element, and all are split when a narrower access comes.
class Shadow {
  static constexpr size_t LARGE = 256 << 10;
  Cell* cells;
  size_t count;

  static Cell* make(size_t count) {
    return count * sizeof(Cell) < LARGE ? allocate<Cell>(count) : (Cell*)reserve(count * sizeof(Cell));
  }

  __attribute__((noinline)) void split(uint64_t bytes, int narrower) {
    const size_t finer_count = ((bytes - 1) >> narrower) + 1;
    Cell* finer = make(finer_count);
    for (size_t i = 0; cells && i < finer_count; ++i) {
      const Cell& cell = cells[i >> (shift - narrower)];
      if (cell.write.time || cell.reads[0].time) finer[i] = cell;
    }
    release();
    cells = finer, count = finer_count, shift = narrower;
  }

 public:
  int shift;  // a cell covers 2**shift bytes

  Cell* find(const Area& area, uint64_t offset, uint64_t bytes) {
    const int alignment = __builtin_ctzll(offset | bytes | area.itemsize);
    if (!cells || alignment < shift) split(area.bytes, alignment);
    return cells + (offset >> shift);
  }

  void release() {
    if (count * sizeof(Cell) < LARGE)
      free(cells);
    else
      munmap(cells, count * sizeof(Cell));
    cells = nullptr, count = 0;
  }
};

// How many bytes from `offset` on lie in one run of elements. The last axis is the run, in bytes.
inline uint64_t run_from(const Area& area, unsigned axis, uint64_t offset) {
  const uint64_t extent = area.extents[axis], stride = area.strides[axis];
  if (axis + 1 == area.rank) return offset < extent ? extent - offset : 0;
  uint64_t inner_bytes = 1;
  for (unsigned inner = axis + 1; inner < area.rank; ++inner)
    inner_bytes += (area.extents[inner] - 1) * area.strides[inner];
  // More than one index can fit where the axes of an input interleave or overlap.
  for (uint64_t index = smaller(offset / stride, extent - 1); offset - index * stride < inner_bytes; --index) {
    if (const uint64_t run = run_from(area, axis + 1, offset - index * stride)) return run;
    if (!index) break;
  }
  return 0;
}

// Whether the bytes from `offset` on all belong to elements, and none to a gap between them.
inline bool avoids_gaps(const Area& area, uint64_t offset, uint64_t bytes) {
  for (const uint64_t end = offset + bytes; area.rank && offset < end;) {
    const uint64_t run = run_from(area, 0, offset);
    if (!run) return false;
    offset += run;
  }
  return true;
}

}  // namespace ks_cpu
