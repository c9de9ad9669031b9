// One rank's side of a window: its memory, its epochs and its operations.
#pragma once

#include <functional>
#include <set>

#include "counters.hpp"
#include "engine.hpp"
#include "target.hpp"

namespace godwit::rma {

enum class Flavor : std::uint8_t { created, allocated, shared, dynamic };

/// What the ranks have agreed on, and this rank's part.
struct WindowPlan {
  std::uint64_t id;
  Flavor flavor;
  int rank;
  int size;
  std::function<ProcessId(int)> process_of;
  /// Some ranks reach each other only through the network.
  bool distant;
  /// Accumulates on 8-byte elements use the adapter's atomics.
  bool adapter_atomics;
  /// Some rank has MPI_THREAD_MULTIPLE.
  bool threads;
  std::span<std::byte> memory;
  int unit;
  /// For a shared window: whose heap holds the memory, and where.
  ProcessId heap_owner;
  shm::HeapRef ref;
  /// The ranks' memory is one block, in which even an empty part has an address.
  bool contiguous;
};

struct FenceAssertions {
  bool none_before;
  bool none_after;
};

/// The calls in the first groups take the engine's lock themselves. They may throw std::bad_alloc.
class Window {
 public:
  /// Local. Other ranks may address the window once it exists on all.
  Window(Engine& engine, WindowPlan plan);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();
  /// Ends all epochs. If `collective`, it returns once every rank has done so.
  Status close(bool collective);

  /// The shortest way for a contiguous operation, whose `target` is not yet set: on mapped memory,
  /// in a program without threads. False means: use `try_access`.
  [[nodiscard, gnu::always_inline]] bool try_recent(int rank, std::ptrdiff_t displacement,
                                                    Piece piece) {
    const Target* target = recent(rank);
    if (target == nullptr || !place(*target, displacement, piece) || !target->span.mapped)
        [[unlikely]] {
      return false;
    }
    if (!try_perform(piece, target->span.shift, target->ranges)) [[unlikely]] {
      return false;
    }
    counters::Tally::step(counters::only_tally.mapped);
    return true;
  }
  /// The same with threads, and by a route, where nothing has to be looked up. If `at_once`,
  /// the operation must be locally complete on return. False means: use `access`.
  [[nodiscard]] bool try_access(int rank, std::ptrdiff_t displacement, Piece& piece, bool at_once);
  /// The target buffer's address is set here. On success `request`, if any, will be finished.
  [[nodiscard]] Status access(int rank, std::ptrdiff_t displacement, Operation& operation,
                              Request* request);

  /// The target, if a program without threads has lately found it mapped, if it is in an epoch, and
  /// if nothing is under way to it.
  [[nodiscard, gnu::always_inline]] const Target* recent(int rank) const {
    const Target* target = recent_[static_cast<unsigned>(rank) % recent_.size()];
    if (target == nullptr || target->rank != rank || target->dirty.load(std::memory_order_relaxed))
        [[unlikely]] {
      return nullptr;
    }
    return all_open_.load(std::memory_order_relaxed) || target->open.load(std::memory_order_relaxed)
               ? target
               : nullptr;
  }
  /// Whether there is nothing to wait for in a flush of `rank`, or of all.
  [[nodiscard]] bool is_flushed(int rank) const {
    const Target* target = find_open(rank);
    return target != nullptr && !target->dirty.load(std::memory_order_acquire);
  }
  [[nodiscard]] bool is_all_flushed() const {
    return epoch_.load(std::memory_order_relaxed) != Epoch::none &&
           !any_dirty_.load(std::memory_order_acquire);
  }
  enum class Until : std::uint8_t { buffers_free, complete };
  [[nodiscard]] Status flush(int rank, Until until);
  [[nodiscard]] Status flush_all(Until until);

  /// Performs what neighbours have left in their rings, if this window's memory needs that.
  void serve_neighbours();

  [[nodiscard]] Status fence(FenceAssertions assertions);
  [[nodiscard]] Status post(std::span<const int> origins, bool unchecked);
  [[nodiscard]] Status start(std::span<const int> targets, bool unchecked);
  [[nodiscard]] Status complete();
  /// Ends the exposure epoch if every origin has completed; with `block`, once they have.
  [[nodiscard]] Status end_exposure(bool block, bool& ended);

  /// The shortest ways to lock and unlock: on a recent target, with nothing to wait for. False
  /// means that nothing was done.
  [[nodiscard, gnu::always_inline]] bool try_lock_recent(int rank, Hold hold) {
    Target* target = with_mapped_lock(rank);
    const Epoch epoch = epoch_.load(std::memory_order_relaxed);
    if (target == nullptr || target->hold != Hold::none ||
        (epoch != Epoch::none && epoch != Epoch::lock)) {
      return false;
    }
    WindowLock lock{*target->mapped_lock};
    if (hold == Hold::exclusive ? !lock.try_lock_exclusive()
                                : hold == Hold::shared && !lock.try_lock_shared(false)) {
      return false;
    }
    epoch_.store(Epoch::lock, std::memory_order_relaxed);
    ++locks_held_;
    target->hold = hold;
    target->open.store(true, std::memory_order_relaxed);
    return true;
  }
  [[nodiscard, gnu::always_inline]] bool try_unlock_recent(int rank) {
    Target* target = with_mapped_lock(rank);
    if (target == nullptr || target->hold <= Hold::unchecked ||
        target->dirty.load(std::memory_order_relaxed) ||
        epoch_.load(std::memory_order_relaxed) != Epoch::lock) {
      return false;
    }
    release_mapped(*target);
    if (--locks_held_ == 0) epoch_.store(Epoch::none, std::memory_order_relaxed);
    return true;
  }
  [[nodiscard]] Status lock(int rank, Hold hold);
  [[nodiscard]] Status unlock(int rank);
  [[nodiscard]] Status lock_all(bool unchecked);
  [[nodiscard]] Status unlock_all();

  [[nodiscard]] Status attach(std::span<std::byte> memory);
  [[nodiscard]] Status detach(const void* start);
  struct Mapping {
    std::span<std::byte> memory;  // Empty if this process cannot address it.
    int unit;
  };
  [[nodiscard]] Status query(int rank, Mapping& mapping);

  [[nodiscard]] std::uint64_t id() const { return plan_.id; }
  [[nodiscard]] int size() const { return plan_.size; }
  [[nodiscard]] bool dynamic() const { return plan_.flavor == Flavor::dynamic; }

  // The rest is for the engine and its routes, which hold the lock.
  void receive(const Signal& signal);
  [[nodiscard]] bool uses_adapter_atomics(const Effect& effect) const {
    return plan_.adapter_atomics && effect.atomic() && effect.reduction.element_size() == 8;
  }
  /// Whether all that the operation touches is attached here.
  [[nodiscard]] bool has_attached(const Operation& operation) const;
  /// Whether all that the operation touches is in the target's window.
  [[nodiscard]] bool covers(Target& target, const Operation& operation);
  /// Null if the address is not in the target's window. Valid until the next refresh.
  [[nodiscard]] const Span* span_at(Target& target, Address address);
  /// Forgets the target's regions if it has detached any.
  void refresh_regions(Target& target);

 private:
  /// Two cores may do a larger copy faster than one.
  static constexpr std::size_t largest_quick = 512 * KiB;

  enum class Epoch : std::uint8_t { none, fence, start, lock, lock_all };
  struct OwnRegion {
    std::size_t size;
    std::unique_ptr<Registration> registration;
  };
  class LockAccess;

  void set_epoch(Epoch epoch, bool all_open) {
    epoch_.store(epoch, std::memory_order_relaxed);
    all_open_.store(all_open, std::memory_order_relaxed);
  }
  [[nodiscard]] bool may_begin_epoch() const { return epoch_ <= Epoch::fence; }
  [[nodiscard]] Target* find_open(int rank) const {
    Target* target = targets_.find(rank);
    // Acquire pairs with the release in describe.
    const bool usable =
        target != nullptr && target->described.load(std::memory_order_acquire) &&
        (all_open_.load(std::memory_order_relaxed) || target->open.load(std::memory_order_acquire));
    return usable ? target : nullptr;
  }
  [[nodiscard, gnu::always_inline]] Target* with_mapped_lock(int rank) const {
    Target* target = recent_[static_cast<unsigned>(rank) % recent_.size()];
    return target != nullptr && target->rank == rank && target->mapped_lock != nullptr ? target
                                                                                       : nullptr;
  }
  [[gnu::always_inline]] static void release_mapped(Target& target) {
    target.open.store(false, std::memory_order_relaxed);
    const bool exclusive = std::exchange(target.hold, Hold::none) == Hold::exclusive;
    target.mapped_lock->fetch_add(LockWord::state, WindowLock<LockWords>::release(exclusive));
    complete_update_as_fence();
  }
  /// Sets the piece's address. False unless the target's span is fresh and holds it.
  [[nodiscard, gnu::always_inline]] static bool place(const Target& target,
                                                      std::ptrdiff_t displacement, Piece& piece) {
    std::ptrdiff_t offset = 0;
    const bool overflow = __builtin_mul_overflow(displacement, target.unit, &offset);
    piece.target = target.base + offset;
    return !overflow && piece.bytes - 1 < largest_quick &&
           target.span.holds(piece.target, piece.bytes) &&
           target.detaches->load(std::memory_order_relaxed) == target.span_detaches;
  }

  // window.cpp
  void publish();
  void withdraw();
  void publish_memory(const net::DirectoryKey& key, MemoryCard card,
                      const Registration* registration);
  [[nodiscard]] std::byte* publish_piece(const net::DirectoryKey& key, std::size_t bytes);
  [[nodiscard]] Target& target(int rank) {
    Target* known = targets_.find(rank);
    return known != nullptr ? *known : add_target(rank);
  }
  [[nodiscard]] Target& add_target(int rank);
  void describe(Target& target);
  [[nodiscard]] Span make_span(Target& target, net::Bytes entry);
  [[nodiscard]] bool by_network(const Target& target) const {
    return !target.near || plan_.adapter_atomics;
  }
  [[nodiscard]] bool is_rank(int rank) const { return rank >= 0 && rank < plan_.size; }

  // window_access.cpp
  [[nodiscard]] bool try_route(Target& target, const Piece& piece);
  [[nodiscard]] bool try_adapter(Target& target, const Piece& piece);
  [[nodiscard]] Status admit(Target& target);
  [[nodiscard]] Route& route(Target& target);
  [[nodiscard]] const Span* locate(Target& target, const Operation& operation, bool has_request);
  void note_recent(Target& target);
  void note_issued(Target& target, bool buffers_in_use);
  Status finish_operations(Target& target, Until until);
  Status finish_operations(Until until);

  [[nodiscard]] bool try_copy_together(Target& target, const Span& span,
                                       const Operation& operation);

  // window_regions.cpp
  [[nodiscard]] const Span* look_up_region(Target& target, Address address);

  // window_active.cpp
  void signal(Target& target, Signal::Kind kind, int value);
  void barrier();
  void take_post(Target& target);
  [[nodiscard]] Target* find_posted(int rank);

  // window_passive.cpp
  void acquire(Target& target, Hold hold);
  void acquire_every_lock();
  [[nodiscard]] bool unlocks_by_command(const Target& target) const;
  void add_unlock_command(Target& target);
  void release(Target& target, Engine::Transfers& releases);
  void release(std::span<Target* const> targets);
  Status release_all();

  std::array<Target*, 128> recent_{};
  TargetTable targets_;
  /// Every target may be addressed, with no lock to take or post to wait for.
  std::atomic<bool> all_open_{false};
  std::atomic<bool> any_dirty_{false};
  std::atomic<Epoch> epoch_{Epoch::none};
  Engine& engine_;
  WindowPlan plan_;
  std::vector<Target*> dirty_;

  std::vector<Target*> epoch_targets_;  // Those started, or locked by lock_all.
  std::size_t locks_held_ = 0;
  std::array<std::uint32_t, 31> arrivals_{};  // By round.
  bool exposed_ = false;
  std::ptrdiff_t completes_awaited_ = 0;

  std::unique_ptr<Registration> registration_;
  std::map<Address, OwnRegion> own_regions_;
  std::multiset<Address> empty_regions_;
  std::atomic<std::uint64_t>* own_detaches_ = nullptr;
  std::vector<net::DirectoryKey> published_;
  std::vector<std::byte*> pieces_;
};

}  // namespace godwit::rma
