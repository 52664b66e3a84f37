// Which accesses happen before which: the order that barriers, warp exchanges and atomic words create.
//
// Vector clocks would take memory quadratic in the threads. Instead each volatile or atomic write adds a
// node to a graph, and the graph is searched only for a conflict that no barrier explains.
#pragma once

#include "block.h"

namespace ks_cpu {

// Who did something, and when. Time 0 is never.
struct Event {
  uint32_t block;
  uint16_t thread;
  bool atomic;
  uint32_t time;
  Site site;
};

class Ordering {
  // Whoever sees a node is ordered after its parents, and after what its block, its lanes and its
  // thread did before the three times. Parents are older, so they have lower numbers. Node 0 is empty.
  struct Node {
    uint32_t parents[3];
    uint32_t block, block_time, lanes, lanes_time, time;
    uint16_t thread;
  };

  // The facts that follow from one node, worked out from the newest back, as far as they are needed.
  struct Search {
    uint32_t root;
    Table facts;
    Vector<uint32_t> frontier;  // a heap
  };

  struct WarpClock {
    uint32_t all;          // when all its lanes last met
    uint32_t met[32][32];  // when one lane last heard from another, if only some met
  };

  struct BlockClock {
    uint32_t barrier, acquired;
    Search of_block, of_thread;
    WarpClock warps[MOST_THREADS / 32];
  };

  Vector<Node> nodes;
  Vector<BlockClock*> clocks;
  uint32_t ticks;

  static uint64_t block_key(uint32_t block) { return uint64_t(block) << 32 | 1; }
  static uint64_t thread_key(uint32_t block, unsigned thread) { return uint64_t(block) << 32 | (thread + 2); }

  uint32_t tick() { return ++ticks + 1; }  // the new `now()`

  uint32_t add(Node node) {
    if (!nodes.size) nodes.push({});
    node.time = tick();
    nodes.push(node);
    return nodes.size - 1;
  }

  uint32_t join(uint32_t a, uint32_t b) {
    if (a < b) return join(b, a);
    const uint32_t* parents = b ? nodes[a].parents : nullptr;
    if (!b || a == b || parents[0] == b || parents[1] == b || parents[2] == b) return a;
    return add({{a, b, 0}, 0, 0, 0, 0, 0, MOST_THREADS});
  }

  static void push_heap(Vector<uint32_t>& heap, uint32_t node) {
    heap.push(node);
    size_t at = heap.size - 1;
    for (; at && heap[(at - 1) / 2] < node; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = node;
  }

  static void pop_heap(Vector<uint32_t>& heap) {
    const uint32_t last = heap.pop();
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap.size; at = child) {
      child += child + 1 < heap.size && heap[child + 1] > heap[child];
      if (heap[child] <= last) break;
      heap[at] = heap[child];
    }
    heap[at] = last;
  }

  static void learn(Search& search, uint64_t key, uint32_t time) {
    uint32_t& known = search.facts[key];
    known = larger(known, time);
  }

  bool follows(Search& search, uint32_t root, const Event& event) {
    if (!root) return false;
    if (search.root != root) {
      search.facts.release(), search.frontier.size = 0;
      push_heap(search.frontier, search.root = root);
    }
    while (search.facts.get(block_key(event.block)) <= event.time &&
           search.facts.get(thread_key(event.block, event.thread)) <= event.time) {
      if (!search.frontier.size || nodes[search.frontier[0]].time <= event.time) return false;
      const uint32_t newest = search.frontier[0];
      while (search.frontier.size && search.frontier[0] == newest) pop_heap(search.frontier);
      const Node& node = nodes[newest];
      for (uint32_t parent : node.parents)
        if (parent) push_heap(search.frontier, parent);
      if (node.thread == MOST_THREADS) continue;  // it only joins others
      learn(search, block_key(node.block), node.block_time);
      learn(search, thread_key(node.block, node.thread), node.time);
      for (unsigned rest = node.lanes; rest; rest &= rest - 1)
        learn(search, thread_key(node.block, (node.thread & ~31u) + __builtin_ctz(rest)), node.lanes_time);
    }
    return true;
  }

 public:
  uint32_t now() const { return ticks + 1; }

  void start(const Block& block) {
    if (block.slot == clocks.size) clocks.push(allocate<BlockClock>());
    // The times that the slot's last block left are older than anything this block will do.
    clocks[block.slot]->acquired = 0;
    clocks[block.slot]->barrier = tick();
  }

  void barrier(Block& block) {
    BlockClock& clock = *clocks[block.slot];
    uint32_t last = 0;
    for (Thread* thread = block.threads; thread < block.threads + block.size; ++thread) {
      if (thread->acquired && thread->acquired != last) clock.acquired = join(clock.acquired, last = thread->acquired);
      thread->acquired = 0;
    }
    clock.barrier = tick();
  }

  void meet(Block& block, Thread* lanes, unsigned members) {
    WarpClock& clock = clocks[block.slot]->warps[lanes->id / 32];
    const uint32_t time = tick();
    const bool everyone = unsigned(__builtin_popcount(members)) == smaller(32u, block.size - lanes->id);
    uint32_t acquired = 0, last = 0, heard[32] = {};
    for (unsigned rest = members; rest; rest &= rest - 1) {
      const int lane = __builtin_ctz(rest);
      if (lanes[lane].acquired != last) acquired = join(acquired, last = lanes[lane].acquired);
      for (int other = 0; other < 32 && !everyone; ++other)
        heard[other] = members >> other & 1 ? time : larger(heard[other], clock.met[lane][other]);
    }
    if (everyone) clock.all = time;
    for (unsigned rest = members; rest; rest &= rest - 1) {
      lanes[__builtin_ctz(rest)].acquired = acquired;
      if (!everyone) memcpy(clock.met[__builtin_ctz(rest)], heard, sizeof heard);
    }
  }

  void acquire(Thread& thread, uint32_t node) { thread.acquired = join(thread.acquired, node); }

  // The node that stands for all that happened before this point of the thread.
  uint32_t release(const Block& block, const Thread& thread) {
    const BlockClock& clock = *clocks[block.slot];
    const WarpClock& warp = clock.warps[thread.id / 32];
    const uint32_t* met = warp.met[thread.id % 32];
    const uint32_t id = block.id, since = larger(warp.all, clock.barrier);
    uint32_t previous = 0;
    for (unsigned lane = 0; lane < 32; ++lane)
      if (met[lane] > since) previous = add({{previous}, id, 0, 1u << lane, met[lane], 0, thread.id});
    const unsigned lanes = warp.all > clock.barrier ? ~0u : 0;
    return add({{previous, thread.acquired, clock.acquired}, id, clock.barrier, lanes, warp.all, 0, thread.id});
  }

  bool precedes_in_block(const Event& event, const Block& block, const Thread& thread) const {
    if (!event.time) return true;
    if (event.block != block.id) return false;
    const BlockClock& clock = *clocks[block.slot];
    if (event.thread == thread.id || event.time < clock.barrier) return true;
    const WarpClock& warp = clock.warps[thread.id / 32];
    return event.thread / 32 == thread.id / 32 &&
           event.time < larger(warp.all, warp.met[thread.id % 32][event.thread % 32]);
  }

  bool precedes(const Event& event, const Block& block, const Thread& thread) {
    if (precedes_in_block(event, block, thread)) return true;
    BlockClock& clock = *clocks[block.slot];
    return follows(clock.of_block, clock.acquired, event) || follows(clock.of_thread, thread.acquired, event);
  }

  void release_memory() {
    for (BlockClock* clock : clocks) {
      clock->of_block.facts.release(), clock->of_block.frontier.release();
      clock->of_thread.facts.release(), clock->of_thread.frontier.release();
      free(clock);
    }
    clocks.release(), nodes.release();
  }
};

}  // namespace ks_cpu
