// The least that a network must do. It may delay, reorder and say "retry": Channel makes up for it.
#pragma once

#include <memory>
#include <span>

#include "godwit/core/endpoint.hpp"
#include "godwit/core/status.hpp"

namespace godwit::net {

using Bytes = std::span<const std::byte>;

/// Hears that a transfer is over. Several transfers may share one.
class Completion {
 public:
  virtual void complete(Status status) = 0;

 protected:
  ~Completion() = default;
};

/// One operation on a peer's memory. Transfers are not ordered among themselves or with messages.
/// A put completes when the peer's processor can see it.
struct Transfer {
  enum class Kind : std::uint8_t { put, get, fetch_add, compare_swap };

  Kind kind;
  RemoteRef remote;
  /// Any memory, valid until completion. An atomic stores the old value here, unless it is null.
  void* local;
  /// Any number above zero. Atomics work on 8 aligned bytes.
  std::size_t bytes;
  Completion* completion;
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;
};

/// The same in every process that can use the transport.
struct Abilities {
  /// It carries transfers itself. If not, Channel turns them into messages.
  bool rdma = false;
  /// Transfers finish while the peer is outside MPI.
  bool offloaded = false;
  /// Its atomics are atomic with those of the peer's processor.
  bool atomics_mix = true;
};

/// Open MPI ends a job that frees memory while a cached registration of it is in use. A program may
/// free a window's memory, or an idle request's, before the object itself, so those are not cached.
enum class Caching : std::uint8_t { off, on };

enum class Outcome : std::uint8_t { done, posted, retry, failed };

/// Where a transport delivers messages: from any thread, and from inside any of its own calls.
class Delivery {
 public:
  /// The bytes are valid only during the call.
  virtual void deliver(Bytes message) = 0;
  /// Does postponed work if it can do so without waiting. Returns whether any is left.
  virtual bool catch_up() = 0;

 protected:
  ~Delivery() = default;
};

/// Its calls come from one thread at a time.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  virtual void listen(Delivery& delivery) = 0;
  /// Makes this process reachable. Addresses have been exchanged; it may be called again.
  virtual void connect() {}
  [[nodiscard]] virtual Abilities abilities() const = 0;
  /// The name by which peers know this end.
  [[nodiscard]] virtual ProcessId self() const { return mca::self(); }
  /// For any process, this one and its neighbours included. Ends the job if there is no route.
  [[nodiscard]] virtual Endpoint& endpoint(ProcessId process) = 0;

  /// Sends the parts as one message, and has no more use for them when it returns.
  [[nodiscard]] virtual Outcome send(Endpoint& to, std::span<const Bytes> parts) = 0;
  /// For a transport without RDMA that can still write a long block without copying it. The block
  /// lands before any later message, and stays valid until that one has arrived. False if it will
  /// not be sent this way.
  [[nodiscard]] virtual bool place(Endpoint& /*to*/, Address /*at*/, Bytes /*block*/) {
    return false;
  }
  /// Only after `posted` does the completion run: from any thread, and perhaps inside this call.
  [[nodiscard]] virtual Outcome post(const Transfer& transfer) = 0;
  /// Advances this network alone, and returns the number of events.
  virtual int poll() = 0;
  /// Whether all that `send` has taken will arrive with no further call of `poll`.
  [[nodiscard]] virtual bool idle() const { return true; }
  /// Whether Open MPI's own loop advances this network.
  [[nodiscard]] virtual bool polled_by_open_mpi() const { return false; }
  /// From any thread: if Open MPI's loop advances this network, it is to call `catch_up` until
  /// nothing is left.
  virtual void request_catch_up() {}

  /// Null if the memory cannot be registered.
  [[nodiscard]] virtual std::unique_ptr<Registration> expose(void* memory, std::size_t bytes,
                                                             Caching caching) = 0;
  [[nodiscard]] virtual std::unique_ptr<RemoteMemory> import(Endpoint& owner, Address start,
                                                             Bytes key) = 0;
};

}  // namespace godwit::net
