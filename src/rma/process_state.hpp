// What each process shows to the others, through its directory and its exposed pool.
#pragma once

#include "godwit/net/directory.hpp"
#include "range_locks.hpp"

namespace godwit::rma {

/// One for each process, whatever the number of windows. Starts as zeros.
struct ProcessState {
  RangeLocks ranges;
  /// Changes whenever the process looks for neighbours' commands.
  alignas(line_pair) std::atomic<std::uint64_t> pulse;
  /// An origin revokes the batches that it has sent by raising its word here, through the adapter.
  alignas(line_pair) std::array<std::atomic<std::uint64_t>, 64> generations;

  [[nodiscard]] static std::size_t generation_of(ProcessId origin) {
    return static_cast<std::uint64_t>(origin) % std::tuple_size_v<decltype(generations)>;
  }
};

/// Describes a stretch of a window's memory. In the directory, its key for RDMA follows it.
struct MemoryCard {
  Address start;
  std::size_t size;
  shm::HeapRef ref;
  ProcessId heap_owner;
  bool exposed;
  // The rest is only for a whole window.
  int unit;
  ProcessId lock_owner;
  std::size_t lock_index;
};

/// Where things stand in a directory. No window has the id 0.
namespace keys {

/// The Locator of the ProcessState.
inline net::DirectoryKey process() { return {0, 0, 0}; }
/// The Locator of a word: the number of the last batch from `origin` that the process has taken up.
inline net::DirectoryKey contact(ProcessId origin) {
  return {0, 1, static_cast<std::uint64_t>(origin)};
}
/// A MemoryCard.
inline net::DirectoryKey window(std::uint64_t id) { return {id, 0, 0}; }
/// The Locator of the window's locks that this process owns.
inline net::DirectoryKey locks(std::uint64_t id) { return {id, 0, 1}; }
/// The Locator of a word that counts a dynamic window's detaches.
inline net::DirectoryKey detaches(std::uint64_t id) { return {id, 0, 2}; }
/// A MemoryCard.
inline net::DirectoryKey region(std::uint64_t id, Address start) { return {id, 1, start}; }

}  // namespace keys
}  // namespace godwit::rma
