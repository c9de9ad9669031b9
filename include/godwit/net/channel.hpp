// A component's link to other processes: ordered messages and transfers that are never refused.
#pragma once

#include <atomic>
#include <thread>
#include <unordered_map>
#include <vector>

#include "godwit/core/pool.hpp"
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

/// The owner holds `lock` for every call. A message or completion that arrives while the lock is
/// free is handled at once, under the lock. Any other waits for `progress`, so none ever runs
/// inside `send` or `post`. Over BTLs the channel has Open MPI's loop call `progress` while
/// anything waits.
class Channel final : Delivery {
 public:
  Channel(std::unique_ptr<Transport> transport, mca::Mutex& lock, Receiver& receiver);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Lets others reach this process. Call it after the exchange of addresses and the choice of the
  /// pml; asking for another process's endpoint implies it.
  void connect() { transport_->connect(); }
  [[nodiscard]] const Abilities& abilities() const { return abilities_; }
  [[nodiscard]] Endpoint& endpoint(ProcessId process);

  /// The most bytes that one `send` takes; at least 1 KiB.
  [[nodiscard]] std::size_t largest_message(const Endpoint& to) const {
    return to.largest_message() - header_bytes;
  }
  /// Copies what the network cannot take now. A network failure ends the job.
  void send(Endpoint& to, Bytes header, Bytes payload = {});
  /// Whether messages or transfers for `to` are waiting for the network, so that a sender with
  /// much more should hold back.
  [[nodiscard]] bool backlogged(const Endpoint& to) const;

  /// Works on every transport. Without RDMA the peer's Channel performs it, in order with messages;
  /// but a put that is too long for one message may land early, and such a get may read late.
  void post(const Transfer& transfer);
  /// Null if the memory cannot be registered. Without RDMA it never is, and the key is empty.
  [[nodiscard]] std::unique_ptr<Registration> expose(void* memory, std::size_t bytes,
                                                     Caching caching = Caching::off);
  [[nodiscard]] std::unique_ptr<RemoteMemory> import(Endpoint& owner, Address start, Bytes key);

  /// Hands over what has arrived, runs completions, retries the backlog, and polls a network that
  /// Open MPI's own loop does not. Returns the number of events.
  int progress();
  /// Polls the network and runs completions, but receives no message. With an offloaded transport
  /// the owner may loop on it, under its lock, until a transfer of its own is over. Networks do not
  /// advance inside their own callbacks, so it must not do so in `receive` or a completion.
  void drive();
  /// Whether nothing is waiting to be sent or completed.
  [[nodiscard]] bool idle() const {
    return congested_.empty() && unfinished_ == 0 && transport_->idle();
  }

 private:
  static constexpr std::size_t header_bytes = 16;
  enum class Kind : std::uint32_t;
  struct Header;
  struct Order;

  /// Stands between the transport, which completes on any thread, and the owner's completion.
  struct Relay final : Completion {
    void complete(Status outcome) override;
    Channel* channel = nullptr;
    Completion* owners = nullptr;
    Relay* next = nullptr;
    Status status = Status::ok;
  };

  void deliver(Bytes message) override;
  bool catch_up() override;
  template <class Work>
  bool try_at_once(Work&& work);
  [[nodiscard]] bool has_postponed_work() const;
  int do_postponed_work();

  [[nodiscard]] Link& link_to(ProcessId process);
  void transmit(Link& link, Kind kind, Bytes header, Bytes payload, bool payload_stays = false);
  void note_congestion(Link& link);
  int retry_backlogs();

  void postpone(Bytes message);
  int receive_postponed();
  void accept(Bytes message);
  void dispatch(Link& link, Bytes message);

  [[nodiscard]] bool start(const Transfer& transfer);
  void postpone(Relay& relay);
  int complete_postponed();
  void finish(Completion* completion, Status status);

  void emulate(Link& link, const Transfer& transfer);
  void write(Link& link, Kind last, Address at, Bytes data, Completion* completion);
  void perform(Link& link, Kind kind, Bytes body);

  mca::Mutex& lock_;
  Receiver& receiver_;
  Abilities abilities_;
  bool needs_polling_;
  ProcessId self_;

  std::unordered_map<ProcessId, std::unique_ptr<Link>> links_;
  Link* recent_ = nullptr;
  std::vector<Link*> congested_;
  std::atomic<bool> any_congested_{false};

  Pool<Relay> relays_;
  std::atomic<Relay*> completed_{nullptr};
  std::size_t unfinished_ = 0;

  mca::Mutex inbox_lock_;
  std::vector<std::byte> inbox_;  // Each message follows its length.
  std::vector<std::byte> inbox_in_hand_;
  std::atomic<bool> inbox_filled_{false};
  std::atomic<std::thread::id> polling_thread_;

  std::unique_ptr<Transport> transport_;  // Last, since it may call back while it is destroyed.
};

}  // namespace godwit::net
