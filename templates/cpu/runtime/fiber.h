// Fibers: a stack for each CUDA thread that is waiting, and the switch between two of them.
#pragma once

#include <unistd.h>

#include "support.h"

#if defined(__x86_64__) && !defined(KS_PORTABLE_FIBERS)
#define KS_ASSEMBLY_FIBERS
extern "C" void ks_cpu_switch(void** save, void* restore);
asm(R"(
  .text
  .hidden ks_cpu_switch
  .globl ks_cpu_switch
ks_cpu_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");
#else
#include <ucontext.h>
#endif

namespace ks_cpu {

struct Context {
#ifdef KS_ASSEMBLY_FIBERS
  void* top;

  void start(char* stack, size_t bytes, void (*function)()) {
    void** frame = reinterpret_cast<void**>(stack + bytes) - 8;  // six registers, the entry, and padding
    memset(frame, 0, 8 * sizeof(void*));
    frame[6] = reinterpret_cast<void*>(function);
    top = frame;
  }
  void switch_to(Context& next) { ks_cpu_switch(&top, next.top); }
#else
  ucontext_t state;

  void start(char* stack, size_t bytes, void (*function)()) {
    getcontext(&state);
    state.uc_stack.ss_sp = stack, state.uc_stack.ss_size = bytes, state.uc_link = nullptr;
    makecontext(&state, function, 0);
  }
  void switch_to(Context& next) { swapcontext(&state, &next.state); }
#endif
};

// Lies at the top of its own stack.
struct alignas(64) Fiber {
  static constexpr size_t MAPPED = 640 << 10;  // a CUDA thread may have 512 KiB of local memory
  static constexpr size_t GUARD = 64 << 10;
  static constexpr unsigned MOST_GUARDS = 8192;  // each splits a mapping, of which a process gets 65,530

  Context context;
  char* bottom;

  static Fiber* create() {
    static unsigned created;
    const unsigned number = __atomic_fetch_add(&created, 1, __ATOMIC_RELAXED);
    char* memory = reserve(MAPPED);
    if (number < MOST_GUARDS) mprotect(memory, GUARD, PROT_NONE);
    // Staggered, or the tops of all the stacks would compete for the same few cache lines.
    Fiber* fiber = reinterpret_cast<Fiber*>(memory + MAPPED - number % 61 * 448) - 1;
    fiber->bottom = memory + GUARD;
    return fiber;
  }

  size_t stack_bytes() const { return reinterpret_cast<const char*>(this) - bottom; }
  void start(void (*function)()) { context.start(bottom, stack_bytes(), function); }
};

}  // namespace ks_cpu
