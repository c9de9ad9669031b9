// What all windows of one component share: its lock, its routes, its directory, and progress.
#pragma once

#include <unordered_map>

#include "godwit/mca/progress.hpp"
#include "network_route.hpp"
#include "ring_route.hpp"

namespace godwit::rma {

class Window;

/// Unless it says otherwise, each call needs `mutex`, and one that waits lets go of it meanwhile.
class Engine final : private net::Receiver {
 public:
  /// Publishes under `name`, so it must be made before the exchange of addresses. Without a
  /// transport it serves only neighbours.
  Engine(const char* name, Rings& rings, std::unique_ptr<net::Transport> transport);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  mca::Mutex mutex;

  [[nodiscard]] net::Channel* channel() { return channel_.get(); }
  [[nodiscard]] bool offloaded() const { return abilities_.offloaded; }
  [[nodiscard]] bool atomics_mix() const { return abilities_.atomics_mix; }
  [[nodiscard]] net::ExposedPool& pool() { return pool_; }
  [[nodiscard]] net::Directory& directory() { return directory_; }
  [[nodiscard]] Rings& rings() { return rings_; }

  void add(Window& window);
  void remove(const Window& window);

  /// What this process keeps about another, once it has addressed it or been addressed.
  struct Peer {
    ProcessState* state = nullptr;  // A neighbour's.
    std::optional<RemoteRef> remote_state;
    std::unique_ptr<RingRoute> ring_route;
    std::unique_ptr<NetworkRoute> network_route;
    std::atomic<std::uint64_t>* last_taken_up = nullptr;
  };
  [[nodiscard]] ProcessState& map_state(ProcessId neighbour);
  [[nodiscard]] RemoteRef reach_state(ProcessId process);
  [[nodiscard]] RingRoute& ring_route(ProcessId neighbour);
  [[nodiscard]] NetworkRoute& network_route(ProcessId process);
  void keep_advancing(Route& route) { awake_.push_back(&route); }

  /// The entry with the greatest key that is not above `key`.
  [[nodiscard]] std::optional<net::DirectoryEntry> search(ProcessId owner,
                                                          const net::DirectoryKey& key);
  [[nodiscard]] std::optional<net::Locator> find_locator(ProcessId owner,
                                                         const net::DirectoryKey& key);

  /// Transfers that the caller waits for. Their failure ends the job.
  class Transfers final : net::Completion {
   public:
    explicit Transfers(Engine& engine) : engine_{engine} {}
    void post(net::Transfer transfer);
    void wait() {
      if (pending_ > 0) wait_for_pending();
    }

   private:
    void wait_for_pending();
    void complete(Status status) override;
    Engine& engine_;
    const Endpoint* peer_ = nullptr;
    std::size_t pending_ = 0;
  };
  void transfer(const net::Transfer& transfer);
  std::uint64_t fetch_add(RemoteRef word, std::uint64_t operand);
  std::uint64_t compare_swap(RemoteRef word, std::uint64_t expected, std::uint64_t desired);

  void send_signal(Endpoint& to, const Signal& signal);
  int serve_neighbours() {
    state_.pulse.store(state_.pulse.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    return rings_.serve(state_.ranges);
  }
  void serve_all_neighbours() { rings_.serve_all(state_.ranges); }
  /// Does all that can be done without waiting. Returns the number of events.
  int poll();

  /// Polls until `done()`. `network` says that it depends on more than shared memory.
  template <class Done>
  void wait(bool network, Done done) {
    // Open MPI's loop would only delay the answer of a neighbour that has a core of its own.
    for (mca::Waiter waiter{network || mca::oversubscribed() ? 1U : 64U}; !done();) {
      if (poll() > 0 && done()) return;
      mutex.unlock();
      waiter.idle();
      mutex.lock();
    }
  }

  /// While this lives, routes wait for their targets instead of acting for them. It is for a call
  /// that cannot return before those targets have entered MPI anyway.
  class Patience {
   public:
    // Another thread's operations would be held up too.
    explicit Patience(Engine& engine) : engine_{engine} { engine.patient_ = !mca::multithreaded(); }
    Patience(const Patience&) = delete;
    Patience& operator=(const Patience&) = delete;
    ~Patience() { engine_.patient_ = false; }

   private:
    Engine& engine_;
  };
  [[nodiscard]] bool patient() const { return patient_; }

 private:
  /// Waits for transfers. With RDMA it keeps the lock, so progress may call it too.
  template <class Done>
  void await(Done done);
  int advance_routes();
  void receive(Endpoint& from, net::Bytes message) override;
  void perform_batch(Endpoint& from, Envelope envelope, net::Bytes commands);
  [[nodiscard]] std::uint64_t take_up(ProcessId origin, std::uint64_t number);
  void deliver(const Signal& signal);

  Rings& rings_;
  std::unique_ptr<net::Channel> channel_;
  net::Abilities abilities_;
  net::ExposedPool pool_;
  net::Directory directory_;
  ProcessState& state_;
  std::unordered_map<std::uint64_t, Window*> windows_;
  Window* last_signalled_ = nullptr;
  std::unordered_map<ProcessId, Peer> peers_;
  std::vector<Route*> awake_;
  std::vector<std::byte> results_;
  std::vector<std::byte> aligned_commands_;
  bool patient_ = false;
};

}  // namespace godwit::rma
