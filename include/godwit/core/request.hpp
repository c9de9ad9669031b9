// The request that every component hands to Open MPI. It completes once, and lives until both its
// user and its transport have let go.
#pragma once

#include <atomic>

#include "godwit/mca/ompi.hpp"
#include "godwit/mca/threads.hpp"

namespace godwit {

class Request : public ompi_request_t {
 public:
  /// `recycle` runs when nobody holds the request any more.
  Request(ompi_request_type_t type, void (*recycle)(Request&));
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  /// Gives the request to a user, who lets go through req_free. A persistent one starts inactive.
  void open(bool persistent) {
    OMPI_REQUEST_INIT(this, persistent);
    holders_.store(1, std::memory_order_relaxed);
  }

  /// Starts a round, which the transport ends with `finish`. The completion callback is left
  /// alone: a collective may have set it already.
  void begin() {
    req_status = {MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS, 0, 0};
    req_complete = REQUEST_PENDING;
    req_state = OMPI_REQUEST_ACTIVE;
    completed_.store(false, std::memory_order_relaxed);
    if (req_persistent) return hold();
    // No other thread knows the request yet.
    holders_.store(holders_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  /// Tells the user, unless that has happened in this round. The status must be final.
  void complete() {
    if (first_to_set(completed_)) ompi_request_complete(this, true);
  }

  /// The transport is done: inside the call that started it, later, or on another thread.
  void finish() {
    complete();
    release();
  }

  void hold() { add_holders(1); }
  void release() {
    if (holders_.load(std::memory_order_acquire) == 1 || add_holders(-1) == 0) recycle_(*this);
  }

 private:
  static int free_handle(ompi_request_t** handle);

  static bool first_to_set(std::atomic<bool>& flag) {
    if (mca::multithreaded()) return !flag.exchange(true, std::memory_order_relaxed);
    const bool was_set = flag.load(std::memory_order_relaxed);
    flag.store(true, std::memory_order_relaxed);
    return !was_set;
  }

  int add_holders(int change) {
    // Acquire and release, so that whoever recycles sees all that the other holders did.
    if (mca::multithreaded()) return holders_.fetch_add(change, std::memory_order_acq_rel) + change;
    const int holders = holders_.load(std::memory_order_relaxed) + change;
    holders_.store(holders, std::memory_order_relaxed);
    return holders;
  }

  void (*recycle_)(Request&);
  std::atomic<int> holders_{0};
  std::atomic<bool> completed_{false};
};

}  // namespace godwit
