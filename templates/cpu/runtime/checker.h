// Judges each memory access of a checked run before it happens, and counts the steps that tell a hang.
#pragma once

#include "novelty.h"
#include "shadow.h"

namespace ks_cpu {

struct Access {
  uintptr_t address;
  size_t bytes;
  bool writes, atomic;
  bool blind;  // the read of an atomic whose result does not depend on what it finds
};

class Checker {
  static constexpr unsigned STEPS_PER_RECORD = 16;  // so that steps stand for time
  static constexpr unsigned MOST_NEW_READS = 1 << 23;  // that may put off a report, between two signs of progress
  static constexpr unsigned STACK_MARGIN = 32 << 10;

  struct Watched {
    const Area* area;
    uintptr_t start;
    uint64_t bytes;
    Shadow* shadows;  // a shared variable has one for each resident block
  };

  // An access to watched memory.
  struct Touch {
    Watched* watched;
    Access access;
    Site site;
  };

  const Job* job;
  Vector<Watched> watched;
  Vector<Site> calls;  // each chain of calls: the chain before it, and the return address
  Table call_numbers;
  Block* block;
  Thread* thread;
  // Copies from the job and the fiber: a hook runs every few instructions, and each pointer it follows shows.
  uintptr_t image, image_bytes, place, stack, stack_bytes;
  uint64_t steps, last_step, steps_at_last_look;
  Novelty novelty;
  unsigned new_reads;

  // A read waits here, because it counts as atomic if it only gives a first guess to atomicCAS.
  Touch held_read;
  // Two unordered stores are harmless if the second changes nothing, which shows only after it.
  Touch held_store;
  Event overwritten;
  char old_bytes[64];

  Cell* cells_of(const Touch& touch, size_t& count) {
    const Area& area = *touch.watched->area;
    Shadow& shadow = touch.watched->shadows[area.space == SHARED ? block->slot : 0];
    Cell* cells = shadow.find(area, touch.access.address - touch.watched->start, touch.access.bytes);
    count = touch.access.bytes >> shadow.shift;
    return cells;
  }

  [[noreturn]] __attribute__((noinline)) void fail(Fault fault, const Touch& touch, const Event* other = nullptr, bool other_writes = false) {
    site = touch.site;
    Report& report = begin_report(fault);
    report.address = touch.access.address, report.bytes = touch.access.bytes;
    report.culprit.writes = touch.access.writes;
    if (other) {
      report.other = {other->block, other->thread, true, other_writes};
      trace(other->site, report.other);
    }
    abandon_launch();
  }

  bool conflicts(const Event& earlier, const Access& access) {
    return !(earlier.atomic && access.atomic) && !ordering.precedes(earlier, *block, *thread);
  }

  Event event_of(const Touch& touch) const {
    return {uint32_t(block->id), thread->id, touch.access.atomic, ordering.now(), touch.site};
  }

  // Of many readers two are kept: those least likely to be ordered before a later write.
  void remember_read(Cell& cell, const Event& read) {
    Event &first = cell.reads[0], &second = cell.reads[1];
    const auto is_covered = [&](const Event& old) {
      return ordering.precedes_in_block(old, *block, *thread) && (!old.time || old.atomic || !read.atomic);
    };
    const auto distance = [&](const Event& other) {
      return other.block != first.block ? 2 : other.thread / 32 != first.thread / 32;
    };
    if (is_covered(first))
      first = read;
    else if (is_covered(second) || (distance(read) >= distance(second) && (second.atomic || !read.atomic)))
      second = read;
  }

  __attribute__((noinline)) void record_read(const Touch& touch) {
    size_t count;
    Cell* cells = cells_of(touch, count);
    // One written byte will do: a struct is copied with its padding.
    bool initialised = touch.watched->area->space != SHARED || touch.access.blind;
    for (Cell* cell = cells; cell < cells + count; ++cell) {
      initialised |= cell->write.time && cell->write.block == block->id;
      if (touch.access.atomic) ordering.acquire(*thread, cell->released);
      if (conflicts(cell->write, touch.access)) fail(RACE, touch, &cell->write, true);
      remember_read(*cell, event_of(touch));
    }
    if (!initialised) fail(UNINITIALISED, touch);
  }

  __attribute__((noinline)) void record_write(const Touch& touch) {
    size_t count;
    Cell* cells = cells_of(touch, count);
    const Access& access = touch.access;
    const bool either_wins = job->either_store_wins && touch.watched->area->space == TENSOR;
    for (Cell* cell = cells; cell < cells + count; ++cell) {
      for (const Event& read : cell->reads)
        if (conflicts(read, access)) fail(RACE, touch, &read, false);
      if (!cell->write.time) progress();
      if (!either_wins && conflicts(cell->write, access)) {
        if (access.atomic || cell->write.atomic || access.bytes > sizeof old_bytes)
          fail(RACE, touch, &cell->write, true);
        held_store = touch, overwritten = cell->write;
        memcpy(old_bytes, (void*)access.address, access.bytes);
      }
      cell->write = event_of(touch), cell->released = 0;
    }
    if (!access.atomic) return;
    const uint32_t node = ordering.release(*block, *thread);
    for (Cell* cell = cells; cell < cells + count; ++cell) cell->released = node;
  }

  void settle_read() {
    if (!held_read.watched) return;
    const Touch read = held_read;
    held_read.watched = nullptr;
    record_read(read);
  }

  void settle_store() {
    if (!held_store.watched) return;
    if (memcmp(old_bytes, (void*)held_store.access.address, held_store.access.bytes))
      fail(RACE, held_store, &overwritten, true);
    held_store.watched = nullptr;
  }

  // A slow loop goes on to elements that its thread has not read there yet. An endless one runs out of them.
  void note_read(const Touch& touch) {
    if (!novelty.is_open()) {
      if (steps + job->patience / 2 < last_step) return;  // so that an ordinary launch pays nothing
      novelty.open();
    }
    const uint64_t at = uint64_t(touch.site.calls) << 32 | touch.site.instruction;
    if (new_reads < MOST_NEW_READS && novelty.is_new(block->id << 10 | thread->id, at, touch.access.address))
      ++new_reads, last_step = steps + job->patience;
  }

  // The area that holds the whole access. Nothing, for the program's own constants.
  Watched* locate(const Touch& touch) {
    const Access& access = touch.access;
    for (Watched& each : watched) {
      const uint64_t offset = access.address - each.start;
      if (offset >= each.bytes || access.bytes > each.bytes - offset) continue;
      if (!avoids_gaps(*each.area, offset, access.bytes)) continue;
      if (each.area->space == GUARD) return nullptr;
      if (access.writes && !each.area->writable) fail(READ_ONLY, touch);
      return &each;
    }
    if (!access.writes && access.address - image < image_bytes) return nullptr;
    settle_read();  // a bad index may have come from it
    fail(OUT_OF_BOUNDS, touch);
  }

 public:
  Ordering ordering;
  Site site;  // the last that the running thread passed

  void open(const Job& launched, uintptr_t anchor) {
    job = &launched, image = job->image, image_bytes = job->image_bytes, place = anchor + job->place;
    calls.push({});
    for (const Area* area = job->areas; area < job->areas + job->area_count; ++area) {
      const bool shared = area->space == SHARED;
      watched.push({area, area->start + (shared || area->space == GUARD ? anchor : 0), area->bytes,
                    allocate<Shadow>(shared ? job->resident_blocks : 1)});
    }
    progress();
  }

  void close() {
    for (Watched& each : watched) {
      for (unsigned i = 0; i < (each.area->space == SHARED ? job->resident_blocks : 1); ++i) each.shadows[i].release();
      free(each.shadows);
    }
    watched.release(), calls.release(), call_numbers.release(), ordering.release_memory(), novelty.close();
  }

  void start(const Block& started) {
    ordering.start(started);
    for (Watched& each : watched)
      if (each.area->space == SHARED) each.shadows[started.slot].release();
  }

  void resume(Block& its_block, Thread& resumed) {
    block = &its_block, thread = &resumed, site = resumed.site;
    stack = uintptr_t(resumed.fiber->bottom), stack_bytes = resumed.fiber->stack_bytes();
  }

  void pass(const void* instruction) { site.instruction = uintptr_t(instruction) - image; }

  void enter_call(const void* return_address) {
    // Not every stack has a guard page.
    if (uintptr_t(__builtin_frame_address(0)) - stack < STACK_MARGIN) abandon_launch(STACK_OVERFLOW);
    const uint64_t offset = uintptr_t(return_address) - image;
    const Site call = {site.calls, offset < image_bytes ? uint32_t(offset) : 1};
    uint32_t& number = call_numbers[uint64_t(call.calls) << 32 | call.instruction];
    if (!number) number = calls.size, calls.push(call);
    site.calls = number;
  }

  void leave_call() { site = calls[site.calls]; }

  void trace(Site from, Party& party) const {
    party.frames[party.depth++] = from.instruction;
    for (; from.calls && party.depth < Party::MOST_FRAMES; from = calls[from.calls])
      party.frames[party.depth++] = calls[from.calls].instruction;
  }

  // A thread has ended, or an element has its first value. An endless loop soon runs out of both.
  void progress() { last_step = steps + job->patience, new_reads = 0; }

  void step(uint64_t cost) {
    if ((steps += cost) > last_step) abandon_launch(HANG);
  }

  bool has_stood_still() {
    const bool is_still = steps && steps == steps_at_last_look;
    steps_at_last_look = steps;
    return is_still;
  }

  // Whether the access is to the thread's own stack or its built-in variables.
  bool is_private(uintptr_t address) const { return address - stack < stack_bytes || address - place < sizeof(Place); }

  void check_alignment(const Access& access, uint64_t alignment) {
    if (access.address % alignment == 0) return;
    Report& report = begin_report(MISALIGNED);
    report.address = access.address, report.bytes = access.bytes, report.detail = alignment;
    abandon_launch();
  }

  // Before an atomic, whose value decides whether it writes.
  void check_bounds(const Access& access) { locate({nullptr, access, site}); }

  __attribute__((noinline)) void check(const Access& access) {
    Touch touch = {nullptr, access, site};
    touch.watched = locate(touch);
    if (!touch.watched) return;
    if (!access.writes && touch.watched->area->space == TENSOR) note_read(touch);
    if (!touch.watched->area->writable) return;
    steps += STEPS_PER_RECORD;
    if (access.atomic && held_read.access.address == access.address) held_read.access.atomic = true;
    settle_read();
    if (access.writes) {
      settle_store();  // not before a read: a struct copy announces its store first
      record_write(touch);
    } else if (access.atomic) {
      record_read(touch);
    } else {
      held_read = touch;
    }
  }

  // Before the thread synchronises, or another one runs.
  __attribute__((noinline)) void settle() { settle_read(), settle_store(); }
};

inline __thread Checker* active_checker;  // while this OS thread works on a checked launch

}  // namespace ks_cpu
