// This process's shared memory, and its view of the job's other ranks on the same node.
#pragma once

#include <memory>

#include "godwit/core/layout.hpp"
#include "godwit/shm/heap.hpp"
#include "godwit/shm/ring.hpp"

namespace godwit::shm {

/// Each pair of ranks has one ring in each lane and direction. It takes memory once it is used.
enum class Lane : std::uint8_t {
  messages,
  btl_commands,
  btl_signals,
  ucx_commands,
  ucx_signals,
};
inline constexpr std::size_t lane_count = 5;

/// Creates this process's shared memory and publishes the way to it, so it must be called from a
/// component's open function. Further calls are harmless. Returns false if the system has none.
bool open_node();
/// Needs `open_node`.
[[nodiscard]] Heap& heap();
/// Whether traffic with `process` goes through shared memory: it is of this job and on this node,
/// and godwit_use_shm is on. Both sides get the same answer.
[[nodiscard]] bool reaches(ProcessId process);

struct Card;
struct Front;

/// A rank of this job on this node, possibly the caller. Safe from any thread.
class Neighbour {
 public:
  Neighbour(ProcessId process, const Card& card);
  Neighbour(const Neighbour&) = delete;
  Neighbour& operator=(const Neighbour&) = delete;
  ~Neighbour();

  [[nodiscard]] ProcessId process() const { return process_; }

  /// Where a place in the neighbour's heap is in this process; null if address space is short.
  [[nodiscard]] std::byte* map(HeapRef ref) {
    // Acquire pairs with the release in map_segment, for a thread that did not map it itself.
    std::byte* segment = segments_[segment_of(ref)].load(std::memory_order_acquire);
    if (segment == nullptr) segment = map_segment(segment_of(ref));
    return segment == nullptr ? nullptr : segment + offset_of(ref);
  }

  /// The ring from the caller to the neighbour, which its Inbox then lists. Ask once for each lane.
  [[nodiscard]] Ring connect(Lane lane);

  /// Whether the kernel copies between the two processes. If not, `read` and `write` go through a
  /// thread of the neighbour's, at some tens of microseconds a call.
  [[nodiscard]] bool copies_directly() const { return copies_directly_; }
  /// Copy from and to any memory of the neighbour's, which need not be in MPI. `remote` walks its
  /// addresses. They return false if the neighbour has died.
  [[nodiscard]] bool read(Cursor& local, Cursor& remote, std::size_t bytes);
  [[nodiscard]] bool write(Cursor& remote, Cursor& local, std::size_t bytes);
  [[nodiscard]] bool read(void* local, Address remote, std::size_t bytes);
  [[nodiscard]] bool write(Address remote, const void* local, std::size_t bytes);

 private:
  [[nodiscard]] int open_file() const;
  [[nodiscard]] std::byte* map_segment(std::size_t index);
  [[nodiscard]] bool transfer(Cursor& local, Cursor& remote, std::size_t bytes, bool writing);

  std::array<std::atomic<std::byte*>, std::tuple_size_v<SegmentTable>> segments_{};
  ProcessId process_;
  std::unique_ptr<Card> card_;
  Front* front_ = nullptr;
  bool copies_directly_ = false;
  std::mutex mutex_;
};

/// Made on first use and kept for good. It takes a lock, so keep the result. Ends the job, with
/// the remedy, if the neighbour's memory is out of reach.
[[nodiscard]] Neighbour& neighbour(ProcessId process);

/// Finds the rings that neighbours have connected to this process in one lane.
class Inbox {
 public:
  explicit Inbox(Lane lane);
  /// Whether `accept` has a ring to return. One load.
  [[nodiscard]] bool pending() const { return next_->load(std::memory_order_acquire) != 0; }
  /// Its writer is `ring.control->writer`. Rings outlive MPI_Finalize, so keep the Inbox and its
  /// readers and writers for as long as the process lives.
  [[nodiscard]] Ring accept();

 private:
  Lane lane_;
  const std::atomic<std::uint32_t>* next_;
};

}  // namespace godwit::shm
