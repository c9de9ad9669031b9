#include "context.hpp"

#include <mutex>
#include <unordered_map>

#include "godwit/shm/node.hpp"
#include "pull.hpp"

extern "C" {
#include <ompi/attribute/attribute.h>
}

namespace godwit::part {
namespace {

std::mutex registry_mutex;
std::unordered_map<ompi_communicator_t*, std::shared_ptr<Context>> contexts;
std::unordered_map<ProcessId, bool> offers_rdma;
/// Its attribute tells when a communicator is freed, so that the next one counts from zero.
int keyval = MPI_KEYVAL_INVALID;

int on_free(MPI_Comm comm, int /*keyval*/, void* /*value*/, void* /*extra*/) {
  const std::scoped_lock lock{registry_mutex};
  contexts.erase(comm);
  return MPI_SUCCESS;
}

void watch(ompi_communicator_t& comm) {
  int status = OMPI_SUCCESS;
  if (keyval == MPI_KEYVAL_INVALID) {
    status = ompi_attr_create_keyval(
        COMM_ATTR, {.attr_communicator_copy_fn = MPI_COMM_NULL_COPY_FN},
        {.attr_communicator_delete_fn = on_free}, &keyval, nullptr, 0, nullptr);
  }
  if (status == OMPI_SUCCESS) {
    status = ompi_attr_set_c(COMM_ATTR, &comm, &comm.c_keyhash, keyval, nullptr, false);
  }
  if (status != OMPI_SUCCESS) throw RouteError{status};
}

/// A send to MPI_PROC_NULL still takes MPI_Pready.
class NullRoute final : public Route {
 public:
  explicit NullRoute(std::size_t partitions) : flags_(partitions) {}
  Outlet begin(std::uint64_t /*round*/) override { return {.flags = flags_.data()}; }
  Advance advance(bool /*urgent*/) override { return Advance::done; }

 private:
  std::vector<Flag> flags_;
};

}  // namespace

Path path_to(ProcessId peer) {
  if (shm::reaches(peer)) return Path::shm;
  if (net::remote_partition_board() == nullptr || !settings.use_rdma.on()) return Path::messages;
  const std::scoped_lock lock{registry_mutex};
  const auto [known, is_new] = offers_rdma.try_emplace(peer);
  if (is_new) known->second = net::has_remote_partition_board(peer);
  return known->second ? Path::rdma : Path::messages;
}

std::unique_ptr<Route> Context::make_route(Path path, bool is_send, int rank, int tag, Side& side) {
  if (path == Path::nowhere) return std::make_unique<NullRoute>(side.buffer.partitions);
  std::uint32_t& made = made_[{rank, tag, is_send}];
  const ompi_comm_extended_cid_t id = ompi_comm_get_extended_cid(&comm_);
  side.match = {{id.cid_base, id.cid_sub.u64}, static_cast<std::uint32_t>(tag), made};
  std::unique_ptr<Route> route;
  if (path == Path::messages) {
    Link& link = links_.try_emplace(rank, comm_, rank).first->second;
    route = is_send ? make_message_send(link, side) : make_message_receive(link, side);
  } else if (path == Path::shm) {
    net::PartitionBoard& board = *net::local_partition_board();
    route = is_send ? make_pulled_send(board, side) : make_shm_receive(board, side);
  } else {
    net::PartitionBoard& board = *net::remote_partition_board();
    board.channel->connect();
    route = is_send ? make_pulled_send(board, side) : make_rdma_receive(board, side);
  }
  ++made;
  return route;
}

std::shared_ptr<Context> context_of(ompi_communicator_t& comm) {
  const std::scoped_lock lock{registry_mutex};
  std::shared_ptr<Context>& context = contexts[&comm];
  if (!context) {
    if (!OMPI_COMM_IS_INTRINSIC(&comm)) watch(comm);
    context = std::make_shared<Context>(comm);
  }
  return context;
}

void forget_contexts() {
  const std::scoped_lock lock{registry_mutex};
  contexts.clear();
  offers_rdma.clear();
  if (keyval != MPI_KEYVAL_INVALID) ompi_attr_free_keyval(COMM_ATTR, &keyval, false);
}

}  // namespace godwit::part
