// The state of a resident block and its threads.
#pragma once

#include "fiber.h"
#include "job.h"

namespace ks_cpu {

constexpr unsigned MOST_THREADS = 1024;

inline unsigned lane_bit(unsigned thread) { return 1u << thread % 32; }

// A point in a checked program: an instruction, and the number of the chain of calls that led there.
struct Site {
  uint32_t calls, instruction;
};

enum State : uint8_t { READY, AT_BARRIER, AT_EXCHANGE, DONE };

struct Thread {
  Fiber* fiber;  // none before it starts or after it ends
  uint3 index;
  uint16_t id;
  State state;
  uint8_t polls;
  unsigned mask, source_lane;
  u64 offered;
  Exchanged received;
  Site site;          // checked runs: where it waits
  uint32_t acquired;  // checked runs: the newest release that it has seen
};

struct Warp {
  unsigned live, waiting;
};

struct Block {
  uint64_t id;
  uint3 index;
  unsigned slot;  // its number among the blocks that its worker holds
  unsigned size, live, at_barrier, yes;
  Votes votes;
  char* parked_shared;  // its shared variables while another block runs
  bool has_run;
  Warp warps[MOST_THREADS / 32];
  Thread threads[MOST_THREADS];

  uint16_t queue[MOST_THREADS];
  unsigned head, ready;

  void run_last(Thread& thread) {
    thread.state = READY;
    queue[(head + ready++) % MOST_THREADS] = thread.id;
  }
  void run_next(Thread& thread) {
    thread.state = READY;
    queue[--head % MOST_THREADS] = thread.id;
    ++ready;
  }
  Thread& take() {
    --ready;
    return threads[queue[head++ % MOST_THREADS]];
  }
  Thread* warp_of(const Thread& thread) { return threads + (thread.id & ~31u); }
};

// A fault begins the report, adds what it knows, and abandons the launch.
// Never inlined: a fiber can move to another OS thread between launches, and must look up its worker anew.
__attribute__((noinline, cold)) Report& begin_report(Fault fault);
[[noreturn]] __attribute__((noinline, cold)) void abandon_launch();
// For a fault with nothing to add.
[[noreturn]] __attribute__((noinline, cold)) void abandon_launch(Fault fault);

}  // namespace ks_cpu
