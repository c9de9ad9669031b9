// The way to one process for operations that cannot be done by loads and stores. All of a
// component's windows share it, and all calls hold the engine's lock.
#pragma once

#include <deque>
#include <memory>

#include "batch.hpp"
#include "godwit/core/layout_hold.hpp"
#include "godwit/core/status.hpp"
#include "godwit/mca/counter.hpp"

namespace godwit {
class Request;
}

namespace godwit::rma {

class Engine;
struct Span;
struct Target;

/// How many operations of each kind a route has taken. Each kind completes in order.
struct Ticket {
  std::uint64_t commands = 0;
  std::uint64_t transfers = 0;
};

/// Completes a request of the engine's, if there is one.
void finish(Request* request, Status status);

/// The result buffers of commands under way, in order.
class ResultQueue {
 public:
  void push(std::byte* buffer, std::size_t bytes, Request* request) {
    entries_.push_back({buffer, bytes, request, nullptr});
  }
  void push(const Operation& operation, Request* request);
  /// The next bytes of the stream.
  void deliver(const std::byte* results, std::size_t bytes, Status status);

 private:
  struct Scattered {
    Cursor cursor;
    LayoutHold hold;
  };
  struct Entry {
    std::byte* next;
    std::size_t left;
    Request* request;
    std::unique_ptr<Scattered> scattered;
    Status status = Status::ok;
  };
  std::deque<Entry> entries_;
};

class Route {
 public:
  explicit Route(Engine& engine) : engine_{engine} {}
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;
  virtual ~Route() = default;

  /// Adds a small operation to the open batch, if that is all that it takes.
  [[nodiscard]] bool try_add(const Piece& piece) {
    if (piece.bytes > largest_quick_ || !batch_.add(piece)) return false;
    if (piece.effect.has_result()) results_.push(piece.result, piece.bytes, nullptr);
    encoded_ = ++issued_.commands;
    count_command();
    stay_awake();
    return true;
  }

  /// `span` holds all of the target's bytes, or is null if none does. Never waits for the target
  /// to enter MPI. Returns whether the operation's buffers are still in use.
  virtual bool submit(Target& target, const Span* span, const Operation& operation,
                      Request* request) = 0;
  /// Sends what has been submitted. If `awaited`, its completion will be reported without delay.
  virtual void push(bool awaited) = 0;
  /// Collects what is complete, and acts for a target that stays away. Returns the events.
  virtual int advance() = 0;

  [[nodiscard]] Ticket issued() const { return issued_; }
  [[nodiscard]] bool reached(Ticket ticket) const {
    return completed_.commands >= ticket.commands && completed_.transfers >= ticket.transfers;
  }
  /// Operations that have been taken and still wait for room.
  [[nodiscard]] std::uint64_t backlog() const { return issued_.commands - encoded_; }
  /// The first failure since the last call.
  [[nodiscard]] Status take_status() { return std::exchange(status_, Status::ok); }
  /// Whether progress has anything to do here.
  [[nodiscard]] virtual bool busy() const { return !reached(issued_); }

  /// Whether the engine has it on its list for progress.
  bool awake = false;

 protected:
  void stay_awake() {
    if (!awake) [[unlikely]] {
      wake();
    }
  }
  void fail(Status status) {
    if (status_ == Status::ok) status_ = status;
  }
  void count_command() { counter_->add(); }

  Engine& engine_;
  mca::Counter* counter_ = nullptr;
  BatchWriter batch_;
  ResultQueue results_;
  std::size_t largest_quick_ = 0;
  Ticket issued_;
  Ticket completed_;
  std::uint64_t encoded_ = 0;  // Operations that are wholly in batches.

 private:
  void wake();
  Status status_ = Status::ok;
};

}  // namespace godwit::rma
