// What a rank tells its neighbours, and the front part of its file, which they all map.
#pragma once

#include <sys/types.h>

#include "godwit/shm/node.hpp"

namespace godwit::shm {

using Secret = std::array<std::uint64_t, 2>;

struct Card {
  static constexpr const char* key = "godwit.shm";

  pid_t pid;
  int file;
  ino_t inode;
  /// The secret lies at `secret_address`. Reading it there proves that `pid` is this process.
  Secret secret;
  Address secret_address;
  std::uint64_t agent_name;
};

/// Followed by a list of writers for each lane, and then by a ring for each lane and writer. Its
/// size depends only on the number of ranks on the node.
struct Front {
  SegmentTable segments;
  std::array<std::atomic<std::uint32_t>, lane_count> writer_counts;

  [[nodiscard]] static std::size_t size();
  /// Each entry is a writer's place on the node plus one, and zeros end the list.
  [[nodiscard]] std::atomic<std::uint32_t>* writers(Lane lane);
  [[nodiscard]] Ring ring(Lane lane, std::size_t writer_place);
  [[nodiscard]] static std::size_t header_size();
  [[nodiscard]] static std::size_t ring_offset(Lane lane, std::size_t writer_place);
  [[nodiscard]] static std::size_t ring_size();
};

/// Need `open_node`.
[[nodiscard]] const Card& own_card();
[[nodiscard]] Front& own_front();

}  // namespace godwit::shm
