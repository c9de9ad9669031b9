// What a window knows about a rank that it has addressed.
#pragma once

#include <map>
#include <optional>

#include "godwit/core/endpoint.hpp"
#include "rings.hpp"
#include "route.hpp"
#include "window_lock.hpp"

namespace godwit::rma {

class Window;

/// A stretch of a target's window memory, and the ways to it.
struct Span {
  Address start = 0;
  std::size_t size = 0;
  /// If `mapped`, it lies this much further on in this process.
  std::ptrdiff_t shift = 0;
  bool mapped = false;
  const RemoteMemory* remote = nullptr;

  [[nodiscard]] bool holds(Address address, std::size_t bytes) const {
    return address - start < size && bytes <= size - (address - start);
  }
  [[nodiscard]] RemoteRef at(Address address) const { return remote->at(address - start); }
};

/// The regions of a dynamic window that have been looked up since the target's last detach.
struct KnownRegions {
  std::map<Address, Span> spans;
  std::optional<RemoteRef> remote_detaches;
  /// Keys of forgotten regions, which transfers may still be using.
  std::vector<std::unique_ptr<RemoteMemory>> forgotten;
};

enum class Hold : std::uint8_t { none, acquiring, unchecked, shared, exclusive };

/// Operations on mapped memory take no lock. They read only the first group of members, which is
/// constant once `described` is set; the exception, a dynamic window's span, is kept up to date
/// only without threads.
struct Target {
  Target(Window& owner, int window_rank, ProcessId id)
      : rank{window_rank}, window{&owner}, process{id} {}

  static constinit inline const std::atomic<std::uint64_t> never_detaches{0};

  const int rank;
  std::atomic<bool> described{false};
  /// An epoch of its own is open: it is locked, or its post has come.
  std::atomic<bool> open{false};
  /// Some operation has gone by the route since it was last found complete.
  std::atomic<bool> dirty{false};
  Address base = 0;
  std::ptrdiff_t unit = 1;
  Span span;
  const std::atomic<std::uint64_t>* detaches = &never_detaches;
  std::uint64_t span_detaches = 0;  // The span is stale once `detaches` has moved on.
  RangeLocks* ranges = nullptr;     // Null unless this process may accumulate by loads and stores.

  Window* window;
  ProcessId process;
  bool near = false;  // Shared memory reaches it.
  Route* route = nullptr;
  Ticket issued;
  Ticket buffers_free;  // When this is reached, the origin's buffers are no longer in use.
  bool listed = false;  // In the window's list of those that may be dirty.
  std::vector<std::unique_ptr<RemoteMemory>> imports;
  std::unique_ptr<KnownRegions> regions;
  std::uint64_t detaches_seen = 0;

  Hold hold = Hold::none;
  bool in_start_group = false;
  bool queried = false;  // The program has a pointer to its memory.
  unsigned posts = 0;
  Rings::Outbox* outbox = nullptr;
  ProcessId lock_owner{};
  std::size_t lock_index = 0;
  LockWords* mapped_lock = nullptr;
  std::optional<RemoteRef> remote_lock;
};

/// Finds a window's targets by rank, with no lock. It grows with the ranks addressed.
class TargetTable {
 public:
  TargetTable();

  [[nodiscard]] Target* find(int rank) const {
    // Acquire pairs with the releases in add.
    const Slots& slots = *slots_.load(std::memory_order_acquire);
    for (std::size_t index = static_cast<unsigned>(rank), step = 0;; index += ++step) {
      Target* target = slots.entries[index & slots.mask].load(std::memory_order_acquire);
      if (target == nullptr || target->rank == rank) return target;
    }
  }
  /// Needs the engine's lock, as does `all`.
  Target& add(std::unique_ptr<Target> target);
  [[nodiscard]] const std::vector<std::unique_ptr<Target>>& all() const { return targets_; }

 private:
  struct Slots {
    explicit Slots(std::size_t count) : mask{count - 1}, entries(count) {}
    void insert(Target& target);
    std::size_t mask;
    std::vector<std::atomic<Target*>> entries;
  };

  std::atomic<Slots*> slots_;
  std::vector<std::unique_ptr<Slots>> generations_;  // A reader may still be in an old one.
  std::vector<std::unique_ptr<Target>> targets_;
};

}  // namespace godwit::rma
