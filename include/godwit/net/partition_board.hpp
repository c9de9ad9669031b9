// Where partitioned sends post what their receivers need to know. Open MPI opens the part framework
// after the exchange of addresses, too late to publish anything, so the boards are made here.
#pragma once

#include "godwit/net/directory.hpp"

namespace godwit::net {

struct PartitionBoard {
  PartitionBoard(const char* name, std::unique_ptr<Channel> link)
      : channel{std::move(link)}, pool{channel.get()}, directory{name, pool, channel.get()} {}

  std::unique_ptr<Channel> channel;  // Null on the board for neighbours.
  ExposedPool pool;
  Directory directory;
};

/// Guards both boards, and the part component's own state.
extern mca::Mutex partition_lock;

/// The board for neighbours, if the part component is wanted. Call it after `shm::open_node`.
void open_local_partition_board();
/// The board for all others, if besides a running BTL does RDMA without its target's help.
/// Further calls are harmless.
void open_remote_partition_board();
/// Must come before the BTLs end.
void close_remote_partition_board();

/// Null if it is not open.
[[nodiscard]] PartitionBoard* local_partition_board();
[[nodiscard]] PartitionBoard* remote_partition_board();

[[nodiscard]] bool has_local_partition_board(ProcessId process);
/// False for a process of another job.
[[nodiscard]] bool has_remote_partition_board(ProcessId process);

}  // namespace godwit::net
