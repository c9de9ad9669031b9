// Small pieces of memory that neighbours can map and all others can reach by transfers. They are
// cut from a few chunks that are registered once and never freed.
#pragma once

#include <array>

#include "godwit/net/channel.hpp"
#include "godwit/shm/heap.hpp"

namespace godwit::net {

/// All that another process needs to reach a piece. It is plain data.
struct Locator {
  ProcessId owner;
  shm::HeapRef ref;
  Address chunk;
  std::uint64_t offset;
  std::uint64_t key_size;
  std::array<std::byte, largest_key> key;
};

/// For use under the lock of the channel's owner.
class ExposedPool {
 public:
  /// With no channel, only neighbours reach the pieces.
  explicit ExposedPool(Channel* channel);
  ExposedPool(const ExposedPool&) = delete;
  ExposedPool& operator=(const ExposedPool&) = delete;
  ~ExposedPool();

  /// Zeroed, and aligned to `alignment`. Throws std::bad_alloc.
  [[nodiscard]] std::byte* allocate(std::size_t bytes, std::size_t alignment = line_pair);
  void free(std::byte* piece);
  [[nodiscard]] Locator locate(const std::byte* piece) const;

  /// A piece of this process or of a neighbour. Throws std::bad_alloc.
  [[nodiscard]] static std::byte* map(const Locator& piece);
  /// A piece of any process, through its owner's endpoint. Valid for as long as the pool.
  [[nodiscard]] RemoteRef reach(const Locator& piece);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace godwit::net
