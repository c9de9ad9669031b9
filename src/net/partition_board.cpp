#include "godwit/net/partition_board.hpp"

#include <algorithm>
#include <utility>

#include "godwit/mca/component.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/net/btl.hpp"

namespace godwit::net {
namespace {

constexpr const char* local_name = "godwit.part.local";
constexpr const char* remote_name = "godwit.part.remote";

/// Never destroyed: a neighbour may read a finished send after this process has finalized.
constinit PartitionBoard* local_board = nullptr;
constinit PartitionBoard* remote_board = nullptr;

/// Partitions travel by transfers alone.
struct NoMessages final : Receiver {
  void receive(Endpoint& /*from*/, Bytes /*message*/) override {}
} no_messages;

bool part_component_wanted() {
  constexpr std::string_view name = "godwit_persist";
  const std::string list = mca::selection("part");
  if (!list.empty() && !list.starts_with('^')) return mca::named("part", name);
  const auto excluded = mca::split(std::string_view{list}.substr(list.empty() ? 0 : 1), ',');
  return mca::settings().enable.on() && std::ranges::find(excluded, name) == excluded.end();
}

}  // namespace

constinit mca::Mutex partition_lock;

void open_local_partition_board() {
  if (!part_component_wanted()) return;
  if (local_board != nullptr) return local_board->directory.publish_again();
  local_board = new PartitionBoard{local_name, nullptr};
}

void open_remote_partition_board() {
  if (local_board == nullptr || remote_board != nullptr || !job_needs_network()) return;
  std::unique_ptr<Transport> transport = make_btl_transport(BtlUser::partitioned);
  if (!transport || !transport->abilities().offloaded) return;
  try {
    remote_board = new PartitionBoard{
        remote_name, std::make_unique<Channel>(std::move(transport), partition_lock, no_messages)};
  } catch (const std::bad_alloc&) {
    mca::warn_once("cannot register memory, so partitions travel as messages. Raise ulimit -l");
  }
}

void close_remote_partition_board() { delete std::exchange(remote_board, nullptr); }

PartitionBoard* local_partition_board() { return local_board; }

PartitionBoard* remote_partition_board() { return remote_board; }

bool has_local_partition_board(ProcessId process) {
  return !mca::fetch(process, local_name).empty();
}

bool has_remote_partition_board(ProcessId process) {
  const auto job_of = [](ProcessId id) { return static_cast<std::uint64_t>(id) >> 32; };
  return job_of(process) == job_of(mca::self()) && !mca::fetch(process, remote_name).empty();
}

}  // namespace godwit::net
