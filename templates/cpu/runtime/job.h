// One launch as Python describes it, and the report of its fault. runtime/cpu/abi.py mirrors these.
#pragma once

#include "../abi.h"
#include "support.h"

namespace ks_cpu {

enum Fault : uint32_t {
  NONE,
  OUT_OF_BOUNDS,
  ARRAY_INDEX,
  MISALIGNED,
  READ_ONLY,
  UNINITIALISED,
  RACE,
  DIVERGENT_BARRIER,
  DEADLOCK,
  BAD_MASK,
  HANG,
  DIVISION,
  TRAP,
  STACK_OVERFLOW,
  CRASH,
  NOT_INDEPENDENT,
  OUT_OF_MEMORY,
};

// GUARD is the compiler's note that it has constructed a shared variable.
enum Space : uint32_t { TENSOR, SHARED, GLOBAL_VARIABLE, GUARD };

// Memory that a kernel may touch.
struct Area {
  uint64_t start, bytes;  // the start of a shared variable or a guard counts from the anchor
  Space space;
  uint32_t itemsize, writable;
  uint32_t rank;  // 0 when it has no gaps; otherwise its axes, from the longest stride down
  const uint64_t *extents, *strides;
};

// A thread that a report names.
struct Party {
  static constexpr uint32_t MOST_FRAMES = 24;
  uint64_t block;
  uint32_t thread, present, writes, depth;
  uint32_t frames[MOST_FRAMES];  // return addresses in the program's image, innermost first
};

struct Report {
  Fault fault;
  uint64_t address, bytes;
  int64_t detail;  // an alignment, an array index or a lane mask
  uint64_t anchor;
  Party culprit, other;
  char type_name[96];
};

struct Job {
  const Kernel* kernel;
  char* (*find_anchor)();
  const char* params;
  uint3 grid, block;
  uint32_t resident_blocks, cooperative, checked, either_store_wins, cores;
  uint32_t area_count;
  const Area* areas;
  uint64_t image, image_bytes;
  uint64_t place;  // where threadIdx and its kin lie, from the anchor
  uint64_t patience;
  Report report;
};

}  // namespace ks_cpu
