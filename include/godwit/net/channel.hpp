// A component's link to other processes: ordered messages and transfers that are never refused.
#pragma once

#include "godwit/mca/threads.hpp"
#include "godwit/net/transport.hpp"

namespace godwit::net {

class Receiver {
 public:
  /// Runs under the owner's lock, in the order of sending, and may send and post. The bytes need
  /// not be aligned, and are valid only during the call.
  virtual void receive(Endpoint& from, Bytes message) = 0;

 protected:
  ~Receiver() = default;
};

/// The owner holds `lock` for every call. A message that arrives while the lock is free is received
/// at once; any other waits for `progress`. Completions run only inside `progress` and `drive`.
class Channel {
 public:
  Channel(std::unique_ptr<Transport> transport, mca::Mutex& lock, Receiver& receiver);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  [[nodiscard]] const Abilities& abilities() const;
  [[nodiscard]] Endpoint& endpoint(ProcessId process);

  /// The most bytes that one `send` takes; at least 1 KiB.
  [[nodiscard]] std::size_t largest_message(const Endpoint& to) const;
  /// Copies what the network cannot take now. A network failure ends the job.
  void send(Endpoint& to, Bytes header, Bytes payload = {});
  /// Whether messages or transfers for `to` are waiting for the network, so that a sender with
  /// much more should hold back.
  [[nodiscard]] bool backlogged(const Endpoint& to) const;

  /// Works on every transport. Without RDMA the peer's Channel performs it, in order with messages.
  void post(const Transfer& transfer);
  /// Null if the memory cannot be registered. Without RDMA it never is, and the key is empty.
  [[nodiscard]] std::unique_ptr<Registration> expose(void* memory, std::size_t bytes);
  [[nodiscard]] std::unique_ptr<RemoteMemory> import(Endpoint& owner, Address start, Bytes key);

  /// Hands over what has arrived, runs completions, retries the backlog, and polls a network that
  /// Open MPI's own loop does not. Returns the number of events.
  int progress();
  /// Polls the network and runs completions, but receives no message. With an offloaded transport
  /// the owner may loop on it, under its lock, until a transfer of its own is over.
  void drive();
  /// Whether nothing is waiting to be sent or completed.
  [[nodiscard]] bool idle() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace godwit::net
