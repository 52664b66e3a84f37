// Runs blocks on one OS thread: a fiber for each CUDA thread, switched where it has to wait.
#pragma once

#include <sched.h>
#include <setjmp.h>

#include "checker.h"

namespace ks_cpu {

// What the workers of one launch share.
struct Grid {
  Job* job;
  uint64_t blocks, next_block;
  uint32_t failed;
  void (*between_blocks)(Grid&);  // the first worker calls for help from here
};

inline uint3 unflatten(uint64_t id, uint3 size) {
  return {unsigned(id % size.x), unsigned(id / size.x % size.y), unsigned(id / size.x / size.y)};
}

struct Worker;
inline __thread Worker* worker;

struct Worker {
  static constexpr unsigned POLLS_PER_TURN = 4, STEPS_PER_SWITCH = 16;
  static constexpr u64 UNDEFINED = 0x7ff8dead7fc0dead;  // NaN as a float and as a double

  // Kept from launch to launch.
  Vector<Fiber*> fibers, idle_fibers;
  Vector<Block*> blocks;
  char signal_stack[64 << 10];
  Worker* next_idle;

  Grid* grid;
  const Job* job;
  Checker checks;
  Checker* checker;  // `checks`, in checked runs
  bool leads;
  char* anchor;
  Place place;
  Vector<Block*> resident;
  Block* block;
  Thread* thread;
  Context scheduler;
  sigjmp_buf exit;
  Report discarded;  // takes the faults that come after the first
  uint64_t random;

  void run() {
    place = {{}, {}, job->block, job->grid};
    if (job->kernel->whole_block) return run_whole_blocks();
    if (checker) checker->open(*job, uintptr_t(anchor));
    random = 0;
    while (!stopped()) {
      // A plain run keeps to one block until it waits. A checked one takes them in random order.
      if (checker)
        while (admit()) continue;
      if (!resident.size && !admit()) return;
      random = checker ? random * 6364136223846793005 + 1442695040888963407 : random + (u64(1) << 32);
      const size_t chosen = (random >> 32) % resident.size;
      if (give_turn(*resident[chosen])) {
        resident[chosen] = resident[resident.size - 1], resident.pop();
        if (leads) grid->between_blocks(*grid);
      } else if (!checker && !admit() && !job->cooperative) {
        sched_yield();  // it may be waiting for a block of another worker
      }
    }
  }

  // Forgets the threads that a fault left standing.
  void finish() {
    if (checker) checker->close();
    if (idle_fibers.size != fibers.size) {
      idle_fibers.size = 0;
      for (Fiber* fiber : fibers) fiber->start(run_threads), idle_fibers.push(fiber);
    }
    for (Block* each : blocks) free(each->parked_shared), each->parked_shared = nullptr, each->live = 0;
    resident.size = 0, block = nullptr, thread = nullptr;
  }

  bool is_shared(const void* address) const {
    bool found = false;
    each_shared([&](char* variable, size_t bytes, size_t) { found |= uintptr_t(address) - uintptr_t(variable) < bytes; });
    return found;
  }

  Votes barrier(bool vote) {
    wait(AT_BARRIER);
    block->yes += vote, ++block->at_barrier;
    open_barrier();
    suspend();
    return block->votes;
  }

  Exchanged exchange(unsigned mask, u64 value, unsigned source_lane) {
    wait(AT_EXCHANGE);
    if (!(mask & lane_bit(thread->id))) begin_report(BAD_MASK).detail = mask, abandon_launch();
    thread->mask = mask, thread->offered = value, thread->source_lane = source_lane;
    block->warps[thread->id / 32].waiting |= lane_bit(thread->id);
    complete_exchange(*thread);
    suspend();
    return thread->received;
  }

  // The thread may be waiting for another, so now and then the others get a turn.
  void poll() {
    if (thread && ++thread->polls % POLLS_PER_TURN == 0) step_aside();
  }

  void step_aside() {
    if (!thread) return;
    wait(READY);
    suspend();
  }

 private:
  bool stopped() const { return __atomic_load_n(&grid->failed, __ATOMIC_RELAXED); }

  void run_whole_blocks() {
    const uint64_t batch = 1 + grid->blocks / (64 * job->cores);
    while (!stopped()) {
      const uint64_t first = __atomic_fetch_add(&grid->next_block, batch, __ATOMIC_RELAXED);
      if (first >= grid->blocks) return;
      for (uint64_t id = first; id < smaller(first + batch, grid->blocks); ++id) {
        place.block = unflatten(id, job->grid);
        job->kernel->enter(&place);
        job->kernel->run(job->params);
      }
      if (leads) grid->between_blocks(*grid);
    }
  }

  // Makes the next block resident, if there is one and there is room.
  bool admit() {
    if (resident.size >= job->resident_blocks) return false;
    const uint64_t id = __atomic_fetch_add(&grid->next_block, 1, __ATOMIC_RELAXED);
    if (id >= grid->blocks) return false;
    unsigned slot = 0;
    while (slot < blocks.size && blocks[slot]->live) ++slot;
    if (slot == blocks.size) blocks.push(allocate<Block>());
    Block& fresh = *blocks[slot];
    fresh.id = id, fresh.index = unflatten(id, job->grid), fresh.slot = slot;
    fresh.size = fresh.live = job->block.x * job->block.y * job->block.z;
    fresh.at_barrier = fresh.yes = fresh.ready = 0, fresh.has_run = false;
    memset(fresh.warps, 0, sizeof fresh.warps);
    uint16_t count = 0;
    for (unsigned z = 0; z < job->block.z; ++z)
      for (unsigned y = 0; y < job->block.y; ++y)
        for (unsigned x = 0; x < job->block.x; ++x, ++count) {
          fresh.run_last(fresh.threads[count] = {nullptr, {x, y, z}, count});
          fresh.warps[count / 32].live |= lane_bit(count);
        }
    resident.push(&fresh);
    if (checker) checker->start(fresh);
    return true;
  }

  // Calls `visit(variable, bytes, offset)` for each shared variable, and gives their total size.
  template <class Visit> size_t each_shared(Visit visit) const {
    size_t offset = 0;
    for (const Area* area = job->areas; area < job->areas + job->area_count; ++area)
      if (area->space == SHARED) visit(anchor + area->start, area->bytes, offset), offset += area->bytes;
    return offset;
  }

  void change_block(Block& next) {
    if (block && block != &next && block->live) {
      char*& parked = block->parked_shared;
      if (!parked) parked = allocate<char>(each_shared([](char*, size_t, size_t) {}));
      each_shared([&](char* variable, size_t bytes, size_t at) { memcpy(parked + at, variable, bytes); });
    }
    if (next.has_run && block != &next)
      each_shared([&](char* variable, size_t bytes, size_t at) { memcpy(variable, next.parked_shared + at, bytes); });
    else if (!next.has_run && checker)
      each_shared([](char* variable, size_t bytes, size_t) { memset(variable, 0xff, bytes); });
    next.has_run = true, block = &next, place.block = next.index;
  }

  // Runs a block until it ends, which gives true, or until its threads have all stepped aside.
  bool give_turn(Block& next) {
    change_block(next);
    for (unsigned stepped_aside = 0; stepped_aside < next.ready;) {
      Thread& chosen = next.take();
      const unsigned others = next.ready;
      resume(chosen);
      if (chosen.state == DONE)
        retire(chosen);
      else if (chosen.state == READY && next.ready == others)
        next.run_last(chosen), ++stepped_aside;
    }
    if (next.live && !next.ready) report_deadlock();
    thread = nullptr;
    return !next.live;
  }

  void resume(Thread& chosen) {
    if (!chosen.fiber) {
      if (!idle_fibers.size) {
        fibers.push(Fiber::create());
        idle_fibers.push(fibers.end()[-1]);
        idle_fibers[0]->start(run_threads);
      }
      chosen.fiber = idle_fibers.pop();
    }
    thread = &chosen, place.thread = chosen.index;
    if (checker) checker->resume(*block, chosen);
    job->kernel->enter(&place);
    scheduler.switch_to(chosen.fiber->context);
  }

  // The body of every fiber. It serves one worker for ever, and one thread after another.
  static void run_threads() {
    for (Worker& self = *worker;;) {
      self.job->kernel->run(self.job->params);
      self.wait(DONE);
      self.suspend();
    }
  }

  void wait(State state) {
    if (!thread) abandon_launch(NOT_INDEPENDENT);
    if (checker) {
      checker->settle();
      checker->step(STEPS_PER_SWITCH);
      thread->site = checker->site;
    }
    thread->state = state;
  }

  void suspend() { thread->fiber->context.switch_to(scheduler); }

  void retire(Thread& ended) {
    idle_fibers.push(ended.fiber), ended.fiber = nullptr;
    --block->live;
    if (checker) checker->progress();
    Warp& warp = block->warps[ended.id / 32];
    warp.live &= ~lane_bit(ended.id);
    for (unsigned rest = warp.waiting; rest; rest &= (rest - 1) & warp.waiting)
      complete_exchange(block->warp_of(ended)[__builtin_ctz(rest)]);
    if (block->at_barrier) open_barrier();
  }

  // As on a GPU, a barrier and an exchange do not wait for threads that have ended.
  void open_barrier() {
    if (block->at_barrier < block->live) return;
    if (checker) check_convergence(), checker->ordering.barrier(*block);
    block->votes = {int(block->at_barrier), int(block->yes)};
    block->at_barrier = block->yes = 0;
    for (Thread* each = block->threads; each < block->threads + block->size; ++each)
      if (each->state == AT_BARRIER) block->run_last(*each);
  }

  void complete_exchange(const Thread& arrived) {
    Warp& warp = block->warps[arrived.id / 32];
    const unsigned members = arrived.mask & warp.live;
    if (members & ~warp.waiting) return;
    Thread* lanes = block->warp_of(arrived);
    unsigned ballot = 0;
    for (unsigned rest = members; rest; rest &= rest - 1) {
      const Thread& member = lanes[__builtin_ctz(rest)];
      if ((member.mask & warp.live) != members) return;
      if (member.offered) ballot |= lane_bit(member.id);
    }
    warp.waiting &= ~members;
    if (checker) checker->ordering.meet(*block, lanes, members);
    // The warp runs on before the others, so that few fibers are in use at a time.
    for (unsigned rest = members; rest; rest ^= 1u << (31 - __builtin_clz(rest))) {
      Thread& member = lanes[31 - __builtin_clz(rest)];
      member.received = {members >> member.source_lane & 1 ? lanes[member.source_lane].offered : UNDEFINED, ballot};
      block->run_next(member);
    }
  }

  [[noreturn]] void report_pair(Fault fault, Thread& culprit, const Thread& other) {
    thread = &culprit;
    if (checker) checker->site = culprit.site;
    Report& report = begin_report(fault);
    report.detail = culprit.state == AT_EXCHANGE ? culprit.mask : 0;
    report.other = {block->id, other.id, true};
    if (checker && other.state != DONE) checker->trace(other.site, report.other);
    abandon_launch();
  }

  void check_convergence() {
    Thread* first = block->threads;
    while (first->state != AT_BARRIER) ++first;
    for (const Thread* each = block->threads; each < block->threads + block->size; ++each)
      if (each->state != AT_BARRIER || each->site.calls != first->site.calls)
        report_pair(DIVERGENT_BARRIER, *first, *each);
  }

  // Some lane waits at an exchange, for one that waits elsewhere.
  [[noreturn]] void report_deadlock() {
    Thread* stuck = block->threads;
    while (stuck->state != AT_EXCHANGE) ++stuck;
    const unsigned live = block->warps[stuck->id / 32].live;
    const Thread* absent = block->warp_of(*stuck);
    while (!(stuck->mask & live & lane_bit(absent->id)) ||
           (absent->state == AT_EXCHANGE && !((absent->mask ^ stuck->mask) & live)))
      ++absent;
    report_pair(DEADLOCK, *stuck, *absent);
  }
};

Report& begin_report(Fault fault) {
  Worker& self = *worker;
  const bool first = !__atomic_exchange_n(&self.grid->failed, 1, __ATOMIC_RELAXED);
  Report& report = first ? self.grid->job->report : self.discarded;
  report = {fault};
  report.anchor = uintptr_t(self.anchor);
  if (self.thread) {
    report.culprit = {self.block->id, self.thread->id, true};
    if (self.checker) self.checker->trace(self.checker->site, report.culprit);
  }
  return report;
}

void abandon_launch() { siglongjmp(worker->exit, 1); }

void abandon_launch(Fault fault) {
  begin_report(fault);
  abandon_launch();
}

__attribute__((noinline)) void out_of_memory() {
  if (!worker) abort();
  abandon_launch(OUT_OF_MEMORY);
}

}  // namespace ks_cpu
