// Containers for shared memory: they hold no pointers, and all zeros is their empty state.
#pragma once

#include <atomic>
#include <cstdint>

namespace emulator {

/// Names a record in every process. Never 0, and stale once the record is removed.
using Handle = std::uint32_t;

[[noreturn]] void die(const char* reason, const char* detail = "");

struct Record {
  Handle self;
  Handle owner;  ///< The process whose death removes the record, if any.
  Handle next;   ///< In a Fifo, or among the free.
  std::uint32_t generation;
};

template <class T, unsigned IndexBits, unsigned HandleBits = 31>
class Pool {
 public:
  T& add(const T& value, Handle owner = 0) {
    const std::uint32_t index = free_ != 0 ? free_ : ++used_;
    if (index > kIndexMask) die("a table of the fabric is full: ", __PRETTY_FUNCTION__);
    T& slot = slots_[index];
    if (free_ != 0) free_ = slot.next;
    const std::uint32_t generation = slot.generation % kGenerations + 1;
    slot = value;
    static_cast<Record&>(slot) = {generation << IndexBits | index, owner, 0, generation};
    return slot;
  }

  void remove(T& record) {
    record.next = free_;
    free_ = record.self & kIndexMask;
    record.self = 0;
  }

  T* find(Handle handle) {
    T& slot = (*this)[handle];
    return handle != 0 && slot.self == handle ? &slot : nullptr;
  }

  /// For a handle that is known to be live.
  T& operator[](Handle handle) { return slots_[handle & kIndexMask]; }

  template <class Predicate>
  T* find_if(Predicate matches) {
    for (std::uint32_t index = 1; index <= used_; ++index) {
      if (slots_[index].self != 0 && matches(slots_[index])) return &slots_[index];
    }
    return nullptr;
  }

  /// `visit` may add and remove records.
  template <class Visitor>
  void for_each(Visitor visit) {
    find_if([&](T& record) { return visit(record), false; });
  }

 private:
  static constexpr std::uint32_t kIndexMask = (1U << IndexBits) - 1;
  static constexpr std::uint32_t kGenerations = (1U << (HandleBits - IndexBits)) - 1;
  std::uint32_t used_;
  std::uint32_t free_;
  T slots_[kIndexMask + 1];
};

/// A queue whose entries live in the pool that `pool()` returns.
template <class T, auto pool>
class Fifo {
 public:
  /// The one call that needs no lock.
  std::uint32_t size() { return std::atomic_ref(size_).load(std::memory_order_relaxed); }

  void push(const T& value) {
    const Handle added = pool().add(value).self;
    (size_ == 0 ? head_ : pool()[tail_].next) = added;
    tail_ = added;
    resize(size_ + 1);
  }

  T pop() {
    const T value = pool()[head_];
    pool().remove(pool()[head_]);
    head_ = value.next;
    resize(size_ - 1);
    return value;
  }

  template <class Predicate>
  void remove_if(Predicate matches) {
    for (std::uint32_t left = size_; left > 0; --left) {
      if (const T value = pop(); !matches(value)) push(value);
    }
  }

  void clear() {
    while (size_ > 0) pop();
  }

 private:
  void resize(std::uint32_t size) { std::atomic_ref(size_).store(size, std::memory_order_relaxed); }
  Handle head_;
  Handle tail_;
  std::uint32_t size_;
};

}  // namespace emulator
