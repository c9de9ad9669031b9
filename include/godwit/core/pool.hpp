// Objects that are constructed once and then reused, so that a small message allocates nothing.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "godwit/mca/threads.hpp"

namespace godwit {

/// For use under its owner's lock. An object comes back as it was given up.
template <class T>
class Pool {
 public:
  [[nodiscard]] T& take() {
    if (idle_.empty()) [[unlikely]] {
      return grow();
    }
    T* object = idle_.back();
    idle_.pop_back();
    return *object;
  }
  void give(T& object) { idle_.push_back(&object); }
  [[nodiscard]] std::size_t in_use() const { return all_.size() - idle_.size(); }

 private:
  [[gnu::noinline]] T& grow() {
    // Room is made now, so that giving back cannot fail.
    if (idle_.capacity() <= all_.size()) idle_.reserve(2 * all_.size() + 16);
    return all_.emplace_back();
  }

  std::deque<T> all_;
  std::vector<T*> idle_;
};

/// A pool with a lock of its own.
template <class T>
class SharedPool {
 public:
  [[nodiscard]] T& take() {
    const std::scoped_lock lock{mutex_};
    return pool_.take();
  }
  void give(T& object) {
    const std::scoped_lock lock{mutex_};
    pool_.give(object);
  }
  [[nodiscard]] std::size_t in_use() const { return pool_.in_use(); }

 private:
  mca::Mutex mutex_;
  Pool<T> pool_;
};

}  // namespace godwit
