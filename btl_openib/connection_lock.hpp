// The lock on connection state.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

namespace godwit::openib {

/// Real at every MPI thread level, since the service thread connects too. Whatever leaves the
/// connection manager is put off until the lock is free, so a callback may connect again.
class ConnectionLock {
 public:
  void run(const std::function<void()>& body) {
    std::vector<std::function<void()>> callbacks;
    {
      const std::scoped_lock lock{mutex_};
      body();
      callbacks.swap(callbacks_);
    }
    for (const auto& callback : callbacks) callback();
  }

  /// For use inside `run`.
  void afterwards(std::function<void()> callback) { callbacks_.push_back(std::move(callback)); }

 private:
  std::mutex mutex_;
  std::vector<std::function<void()>> callbacks_;
};

}  // namespace godwit::openib
