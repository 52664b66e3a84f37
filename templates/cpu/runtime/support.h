// Containers and memory. The C++ library would cost seconds to compile, and zig would have to build it.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

namespace ks_cpu {

[[noreturn]] void out_of_memory();

template <class T> T smaller(T a, T b) { return a < b ? a : b; }
template <class T> T larger(T a, T b) { return a < b ? b : a; }

template <class T> T* allocate(size_t count = 1) {
  void* memory = calloc(count ? count : 1, sizeof(T));
  if (!memory) out_of_memory();
  return static_cast<T*>(memory);
}

// Zeroed memory of which only the pages that are touched count.
inline char* reserve(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) out_of_memory();
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return static_cast<char*>(memory);
}

// A growing array of plain data. All zero bytes make an empty one, and nothing frees it but `release`.
template <class T> struct Vector {
  T* items;
  size_t size, capacity;

  T& operator[](size_t index) const { return items[index]; }
  T* begin() const { return items; }
  T* end() const { return items + size; }
  T pop() { return items[--size]; }
  void release() { free(items), *this = {}; }

  void push(T item) {
    if (size == capacity) grow();
    items[size++] = item;
  }

 private:
  __attribute__((noinline)) void grow() {
    void* grown = realloc(items, (2 * capacity + 16) * sizeof(T));
    if (!grown) out_of_memory();
    items = static_cast<T*>(grown), capacity = 2 * capacity + 16;
  }
};

// Maps keys other than 0 to numbers, which start as 0.
struct Table {
  struct Slot {
    uint64_t key;
    uint32_t value;
  };
  Slot* slots;
  size_t size, capacity;

  uint32_t get(uint64_t key) const { return size ? find(key).value : 0; }
  void release() { free(slots), *this = {}; }

  uint32_t& operator[](uint64_t key) {
    if (2 * size >= capacity) grow();
    Slot& slot = find(key);
    if (!slot.key) slot.key = key, ++size;
    return slot.value;
  }

 private:
  Slot& find(uint64_t key) const {
    size_t at = key * 0x9e3779b97f4a7c15 >> 32;
    while (slots[at &= capacity - 1].key && slots[at].key != key) ++at;
    return slots[at];
  }

  __attribute__((noinline)) void grow() {
    const Table old = *this;
    const size_t wanted = larger<size_t>(32, 2 * capacity);
    slots = allocate<Slot>(wanted), capacity = wanted;
    for (size_t i = 0; i < old.capacity; ++i)
      if (old.slots[i].key) find(old.slots[i].key) = old.slots[i];
    free(old.slots);
  }
};

// Guards the little that launches share. A fork waits for it, so the child finds it free.
struct GlobalLock {
  static inline pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static void lock() { pthread_mutex_lock(&mutex); }
  static void unlock() { pthread_mutex_unlock(&mutex); }
  GlobalLock() { lock(); }
  ~GlobalLock() { unlock(); }
};

}  // namespace ks_cpu
