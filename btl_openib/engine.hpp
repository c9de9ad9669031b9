// The data path: posts operations, polls for completions, and runs Open MPI's callbacks.
#pragma once

#include <deque>
#include <unordered_map>

#include "fragment_pool.hpp"
#include "godwit/core/memory.hpp"
#include "godwit/core/pool.hpp"
#include "queue_pair.hpp"
#include "send_queue.hpp"

namespace godwit::openib {

/// Unlike mca::Mutex it is real at every thread level, since the service thread takes it too.
class SpinLock {
 public:
  [[nodiscard]] bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  void lock() {
    if (!try_lock()) [[unlikely]] {
      wait_and_lock();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  void wait_and_lock();
  std::atomic<bool> held_ = false;
};

/// Whom to tell that a put, get or atomic has completed.
struct Callback {
  mca_btl_base_rdma_completion_fn_t function;
  void* local_address;
  mca_btl_base_registration_handle_t* local_handle;
  void* context;
  void* data;
};

struct Transfer : Operation {
  Callback callback;
  std::uint8_t epoch;
};

class Engine {
 public:
  struct Hooks {
    std::function<void(ProcessId, unsigned queue)> connect;  ///< Runs without the lock.
    std::function<bool()> make_room;                         ///< See PinnedBlock.
  };

  Engine(Queues& queues, mca_btl_base_module_t& module, Hooks hooks);

  // For threads that are inside MPI.

  [[nodiscard]] Peer& add_peer(ProcessId id);
  void remove_peer(Peer& peer);

  /// Sends a header and a payload from where they lie. Returns false if it cannot do so now.
  [[nodiscard]] bool send_inline(Peer& peer, std::uint8_t tag, std::span<const std::byte> header,
                                 std::span<const std::byte> payload) {
    if (header.size() + payload.size() >= gather_bound_) return false;
    const std::scoped_lock lock{lock_};
    const Route& route = peer.routes.front();
    if (!route.link) [[unlikely]] {
      return false;
    }
    // Some adapters read a length of 0 as 2 GiB, so empty pieces are left out.
    ibv_sge* piece = gathered_.data();
    if (!header.empty()) *piece++ = piece_of(header);
    if (!payload.empty()) *piece++ = piece_of(payload);
    gather_.num_sge = static_cast<int>(piece - gathered_.data());
    if (!route.link->queue->post_inline(gather_, route, tag)) [[unlikely]] {
      return false;
    }
    counters::sends.add();
    return true;
  }

  /// Null if no queue takes `size` bytes.
  [[nodiscard]] Fragment* allocate(std::size_t size, std::uint32_t flags);
  void release(Fragment& fragment);
  /// Whether a message of `size` bytes would be posted without delay.
  [[nodiscard]] bool is_clear(Peer& peer, std::size_t size);
  /// Returns true if the fragment is on its way and its callback will not run.
  [[nodiscard]] bool send(Peer& peer, Fragment& fragment, std::uint8_t tag);

  /// `fill` completes the request and data of a Transfer. Returns false if too many are pending.
  template <class Fill>
  [[nodiscard]] bool transfer(Peer& peer, mca::Counter& counter, const Callback& callback,
                              const Fill& fill) {
    std::unique_lock lock{lock_};
    if (pending_[0] + pending_[1] >= most_transfers) [[unlikely]] {
      return false;
    }
    Transfer& operation = transfers_.take();
    operation.callback = callback;
    fill(operation);
    counter.add();
    start(peer, operation, lock);
    return true;
  }

  /// Returns when every transfer that was started before it has completed.
  void flush();
  /// The only place where callbacks run. They run without the lock, and may call anything.
  int progress();
  /// Waits a short while for the peers to acknowledge what was reported as sent.
  void drain();

  // For any thread.

  [[nodiscard]] Welcome welcome(ProcessId peer);
  void establish(ProcessId peer, unsigned queue, ibv_qp* qp, const Welcome& theirs);
  /// The next call of `progress` ends the job with this message.
  void fail(std::optional<ProcessId> peer, std::string why);
  /// Keeps both directions moving if `progress` has not run since the last call. Returns whether
  /// there was anything to do.
  bool stand_in();

 private:
  static constexpr std::uint32_t most_transfers = 8192;

  struct Trouble {
    std::optional<ProcessId> peer;
    std::string why;
  };
  struct SetAside {
    std::uint32_t label;
    std::vector<std::byte> bytes;
  };

  static ibv_sge piece_of(std::span<const std::byte> bytes) {
    return {.addr = address_of(bytes.data()), .length = static_cast<std::uint32_t>(bytes.size())};
  }

  Peer& find_peer(ProcessId id);
  [[nodiscard]] unsigned queue_for(std::size_t size) const;
  void start(Peer& peer, Transfer& transfer, std::unique_lock<SpinLock>& lock);
  void await_connection(Route& route, Operation& operation, std::unique_lock<SpinLock>& lock);
  void post(SendQueue& queue);
  void list(SendQueue& queue);
  void post_backed_up();
  /// Has every send that asked for no completion get one after all.
  void recall_silent_sends();
  int poll();
  void handle_error(const ibv_wc& completion);
  void deliver(std::uint32_t label, void* bytes, std::size_t length);
  void recycle(Slot& slot);
  int finish_operations();
  int catch_up();
  void note(std::optional<ProcessId> peer, std::string why);
  void note_failed_call(const char* call, int error);
  [[noreturn]] void report();

  SpinLock lock_;
  bool visited_ = false;
  bool behind_ = false;  // There is trouble to report, or messages were set aside.
  ibv_cq* completions_;
  Fifo<Slot> arrivals_;
  Fifo<Operation> done_;
  std::vector<SendQueue*> backed_up_;
  std::vector<std::unique_ptr<Peer>> peers_;  // By alias.
  mca_btl_base_module_t& module_;

  std::size_t gather_bound_;  // One more than the largest message for send_inline.
  ibv_send_wr gather_;
  std::array<ibv_sge, 2> gathered_{};

  // Transfers are counted in two alternating epochs, so that new ones cannot hold a flush up.
  std::uint64_t epoch_ = 0;
  std::array<std::uint32_t, 2> pending_{};
  Pool<Transfer> transfers_;
  std::vector<FragmentPool> fragments_;
  SendResources resources_;
  std::size_t unconnected_routes_ = 0;

  Queues& queues_;
  Hooks hooks_;
  std::unordered_map<ProcessId, Peer*> peers_by_id_;
  std::unordered_map<ibv_qp*, SendQueue> send_queues_;
  std::deque<SetAside> set_aside_;
  std::size_t set_aside_bytes_ = 0;
  std::optional<Trouble> trouble_;
};

}  // namespace godwit::openib
