// The routes on which the receiver pulls: through shared memory, and by RDMA. The sender only
// posts a notice and raises flags in its own memory, so it need not be in MPI for data to arrive.
#pragma once

#include "godwit/net/partition_board.hpp"
#include "godwit/shm/shared_copy.hpp"
#include "route.hpp"

namespace godwit::part {

enum class Verdict : std::uint8_t { none, accepted, totals_differ, bad_buffer };

/// Written by the receiver. Single bytes, so that no network can tear them.
struct Reply {
  std::atomic<Flag> consumed;  // The last round that it has wholly read.
  std::atomic<Verdict> verdict;
  std::atomic<bool> wants_spare;  // For the round after `consumed`, and written before it.
};

/// The receiver's request for help with the rest of a round. There is at most one in a round.
struct Invitation {
  std::atomic<std::uint64_t> round;  // Written last.
  std::size_t offset;
  Address buffer;
  shm::HeapRef ref;
  std::atomic<bool> failed;
  shm::SharedCopy copy{0, 1};
};

/// Starts a piece of the sender's memory. Slots follow, which rounds use in turn: each has the
/// flags and then, for a small buffer, room for the data. The sender frees the piece once the
/// receiver has consumed every round or refused.
struct Block {
  /// Cleared on freeing, so that a receiver that starts one round too many trusts nothing here.
  alignas(line_pair) std::atomic<std::uint64_t> token;
  alignas(line_pair) Reply reply;
  alignas(line_pair) Invitation invitation;
  /// See Outlet. Only a block with one slot uses it, and the receiver clears it after each round.
  alignas(line_pair) std::atomic<std::size_t> frontier;
};

/// What the sender posts on its board, from its first start until that round is over.
struct Notice {
  std::uint64_t token;
  std::size_t partitions;
  std::size_t partition_bytes;
  std::size_t slots;  // A power of two.
  std::size_t slot_bytes;
  std::size_t stage_offset;  // In each slot; 0 if the data is at `data` instead.
  shm::HeapRef spare;        // A stage that the receiver may ask for in place of `data`.
  net::Locator block;
  net::Locator data;

  [[nodiscard]] std::size_t bytes() const { return partitions * partition_bytes; }
  [[nodiscard]] std::size_t slot_offset(std::uint64_t round) const {
    return sizeof(Block) + (round & (slots - 1)) * slot_bytes;
  }
};

[[nodiscard]] net::DirectoryKey key_of(const Match& match, ProcessId receiver);

/// Looks for the notice of a receive's sender.
class NoticeSearch {
 public:
  NoticeSearch(net::PartitionBoard& board, const Side& side) : board_{board}, side_{side} {}
  /// Fills `notice` and returns true if it is there. A later call looks again.
  [[nodiscard]] bool find(Notice& notice);
  [[nodiscard]] bool waiting_for_network() const { return search_.has_value(); }

 private:
  net::PartitionBoard& board_;
  const Side& side_;
  std::optional<net::Directory::Search> search_;
};

/// Each of two processes keeps to one end of a shared copy whichever of them sends, so a buffer
/// that goes back and forth is copied by the core that has it in its cache.
[[nodiscard]] inline shm::SharedCopy::End end_for(ProcessId own, ProcessId peer) {
  return own < peer ? shm::SharedCopy::End::front : shm::SharedCopy::End::back;
}

/// The route is RDMA if the board has a channel.
[[nodiscard]] std::unique_ptr<Route> make_pulled_send(net::PartitionBoard& board, Side& side);
[[nodiscard]] std::unique_ptr<Route> make_shm_receive(net::PartitionBoard& board, Side& side);
[[nodiscard]] std::unique_ptr<Route> make_rdma_receive(net::PartitionBoard& board, Side& side);

}  // namespace godwit::part
