// What a compiled program calls: the shim's primitives, and the callbacks of the compiler's sanitizers.
#pragma once

#include <time.h>

#include "worker.h"

#define KS_CALLER __builtin_return_address(0)

namespace ks_cpu {

// The checker, told where the thread is. Nothing in a plain run, or outside a launch.
inline Checker* checker_at(const void* instruction) {
  Checker* checker = active_checker;
  if (checker) checker->pass(instruction);
  return checker;
}

// Nearly all accesses are to the thread's own stack, so each hook rules that out before it makes a call.
__attribute__((always_inline)) inline void observe(const void* instruction, Access access) {
  Checker* checker = checker_at(instruction);
  if (checker && access.bytes && !checker->is_private(access.address)) checker->check(access);
}

// The hook runs before the read, so the thread sees what the others wrote during its pause.
__attribute__((noinline)) inline void observe_volatile_read(const void* instruction, Access access) {
  checker_at(instruction);
  worker->poll();
  observe(instruction, access);
}

template <class T> u64 apply(volatile void* address, Update update, u64 first, u64 second, bool& changed) {
  volatile T* word = static_cast<volatile T*>(address);
  T old = __atomic_load_n(word, __ATOMIC_SEQ_CST), value = old;
  do {
    if (update) value = update(old, first, second);
  } while (value != old && !__atomic_compare_exchange_n(word, &old, value, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
  changed = value != old;
  return old;
}

// The parts of UBSan's data that name a type.
struct SourceLocation {
  const char* file;
  uint32_t line, column;
};
struct TypeName {
  uint16_t kind, info;  // an integer's info is twice the log of its bits, plus 1 if it is signed
  char text[1];
};
struct TypeMismatch {
  SourceLocation where;
  const TypeName* type;
  uint8_t log_alignment;
};
struct OutOfBounds {
  SourceLocation where;
  const TypeName *array, *index;
};

}  // namespace ks_cpu

using ks_cpu::checker_at;
using ks_cpu::u64;
using ks_cpu::worker;

ks_cpu::Votes ks_cpu_barrier(bool vote) {
  checker_at(KS_CALLER);
  return worker->barrier(vote);
}

ks_cpu::Exchanged ks_cpu_exchange(unsigned mask, u64 value, unsigned source_lane) {
  checker_at(KS_CALLER);
  return worker->exchange(mask, value, source_lane);
}

// The warp's mma.sync.m16n8k16. A lane has 4 terms each of two columns and a row, and gets 4 sums.
void ks_cpu_multiply(float* sums, const float* operands) {
  checker_at(KS_CALLER);
  worker->exchange(~0u, uintptr_t(operands), 0);
  const ks_cpu::Thread* lanes = worker->block->warp_of(*worker->thread);
  for (unsigned lane = worker->thread->id % 32, i = 0; i < 4; ++i) {
    double total = sums[i];
    for (unsigned holder = 0; holder < 4; ++holder) {
      const float* column = reinterpret_cast<const float*>(lanes[lane / 4 * 4 + holder].offered) + i / 2 * 4;
      const float* row = reinterpret_cast<const float*>(lanes[lane % 4 * 8 + i % 2 * 4 + holder].offered) + 8;
      for (unsigned k = 0; k < 4; ++k) total += double(column[k]) * row[k];
    }
    sums[i] = total;
    const bool is_beyond = __builtin_isfinite(sums[i]) && __builtin_fabs(sums[i]) > __builtin_fabs(total);
    reinterpret_cast<uint32_t&>(sums[i]) -= is_beyond;  // a tensor core rounds towards zero
  }
  worker->exchange(~0u, uintptr_t(operands), 0);  // they must stay until every lane has read them
}

unsigned ks_cpu_lane() { return worker->thread ? worker->thread->id % 32 : 0; }
// Threads run one at a time here, and CUDA promises no more than that.
unsigned ks_cpu_active_lanes() { return 1u << ks_cpu_lane(); }
bool ks_cpu_is_shared(const void* address) { return worker->is_shared(address); }
void ks_cpu_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void ks_cpu_sleep() { checker_at(KS_CALLER), worker->step_aside(); }
void ks_cpu_trap() { checker_at(KS_CALLER), abandon_launch(ks_cpu::TRAP); }

long long ks_cpu_clock() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}

// With no `update` it is a load. One that changes nothing counts as a read, and may be part of a wait.
u64 ks_cpu_atomic(volatile void* word, int size, ks_cpu::Update update, u64 first, u64 second) {
  using namespace ks_cpu;
  Access read = {uintptr_t(word), size_t(size), false, true};
  const Access write = {read.address, read.bytes, true, true};
  Checker* checker = checker_at(KS_CALLER);
  if (checker) {
    read.blind = update && update(0, first, second) == first && update(~u64(0), first, second) == first;
    checker->pass(KS_CALLER);  // `update` has moved the site
    checker->check_alignment(read, size);
    checker->check_bounds(update ? write : read);
    checker->check(read);
  }
  bool changed;
  const auto typed = size == 8 ? apply<u64> : size == 4 ? apply<uint32_t> : size == 2 ? apply<uint16_t> : apply<uint8_t>;
  const u64 old = typed(word, update, first, second, changed);
  checker_at(KS_CALLER);
  if (checker && (changed || read.blind)) checker->check(write);
  if (!changed) worker->poll();
  return old;
}

#define KS_ACCESS_HOOK(name, function, bytes, writes, atomic) \
  KS_EXPORT void __tsan_##name##bytes(void* address) { ks_cpu::function(KS_CALLER, {uintptr_t(address), bytes, writes, atomic}); }
#define KS_ACCESS_HOOKS(prefix, bytes)                                             \
  KS_ACCESS_HOOK(prefix##read, observe, bytes, false, false)                       \
  KS_ACCESS_HOOK(prefix##write, observe, bytes, true, false)                       \
  KS_ACCESS_HOOK(prefix##volatile_read, observe_volatile_read, bytes, false, true) \
  KS_ACCESS_HOOK(prefix##volatile_write, observe, bytes, true, true)
#define KS_ALL_SIZES(prefix)                                                       \
  KS_ACCESS_HOOKS(prefix, 1) KS_ACCESS_HOOKS(prefix, 2) KS_ACCESS_HOOKS(prefix, 4) \
  KS_ACCESS_HOOKS(prefix, 8) KS_ACCESS_HOOKS(prefix, 16)
KS_ALL_SIZES()
#ifdef __clang__
KS_ALL_SIZES(unaligned_)
#endif

KS_EXPORT void __tsan_read_range(void* at, size_t bytes) { ks_cpu::observe(KS_CALLER, {uintptr_t(at), bytes, false}); }
KS_EXPORT void __tsan_write_range(void* at, size_t bytes) { ks_cpu::observe(KS_CALLER, {uintptr_t(at), bytes, true}); }

KS_EXPORT void* __tsan_memmove(void* to, const void* from, size_t bytes) {
  ks_cpu::observe(KS_CALLER, {uintptr_t(from), bytes, false});
  ks_cpu::observe(KS_CALLER, {uintptr_t(to), bytes, true});
  return memmove(to, from, bytes);
}
KS_EXPORT void* __tsan_memcpy(void*, const void*, size_t) __attribute__((alias("__tsan_memmove")));

KS_EXPORT void* __tsan_memset(void* to, int value, size_t bytes) {
  ks_cpu::observe(KS_CALLER, {uintptr_t(to), bytes, true});
  return memset(to, value, bytes);
}

KS_EXPORT void __tsan_init() {}

KS_EXPORT void __tsan_func_entry(void* return_address) {
  if (ks_cpu::Checker* checker = checker_at(KS_CALLER)) checker->enter_call(return_address);
}

KS_EXPORT void __tsan_func_exit() {
  if (ks_cpu::Checker* checker = ks_cpu::active_checker) checker->leave_call();
}

KS_EXPORT void __sanitizer_cov_trace_pc() {
  if (ks_cpu::Checker* checker = checker_at(KS_CALLER)) checker->step(1);
}

KS_EXPORT void __ubsan_handle_type_mismatch_v1(const ks_cpu::TypeMismatch* data, uintptr_t address) {
  checker_at(KS_CALLER)->check_alignment({address}, u64(1) << data->log_alignment);
}

KS_EXPORT void __ubsan_handle_out_of_bounds(const ks_cpu::OutOfBounds* data, uintptr_t index) {
  checker_at(KS_CALLER)->settle();
  ks_cpu::Report& report = begin_report(ks_cpu::ARRAY_INDEX);
  const int unused_bits = 64 - ks_cpu::smaller(64, 1 << (data->index->info >> 1));
  report.detail = data->index->info & 1 ? int64_t(index << unused_bits) >> unused_bits : index;
  strncpy(report.type_name, data->array->text, sizeof report.type_name - 1);
  ks_cpu::abandon_launch();
}

KS_EXPORT void __ubsan_handle_divrem_overflow() {
  checker_at(KS_CALLER)->settle();
  abandon_launch(ks_cpu::DIVISION);
}
