// The native transport's peers, communicators and progress.
#include "native.hpp"

#include <algorithm>
#include <climits>

#include "godwit/mca/message.hpp"
#include "godwit/net/btl.hpp"
#include "transports.hpp"

namespace godwit::pml {
namespace {

static_assert(MPI_ANY_SOURCE == any && MPI_ANY_TAG == any);

ExtendedId extended_id(const ompi_communicator_t& comm) {
  const ompi_comm_extended_cid_t id = ompi_comm_get_extended_cid(&comm);
  return {id.cid_base, id.cid_sub.u64};
}

[[noreturn]] void report_no_btl(ProcessId process) {
  mca::fatal(text("shared memory does not reach ", mca::describe(process),
                  ", and no BTL is running. Add one, such as tcp, to --mca btl"));
}

}  // namespace

void Native::open_session() {
  if (shm::open_node() && !inbox_) inbox_.emplace(shm::Lane::messages);
  // Even on one node: the job may spawn another, and addresses are exchanged only now.
  net::start_btls();
  spans_nodes_ = net::job_needs_network();
}

int Native::add_processes(std::span<ompi_proc_t*> processes) {
  const std::scoped_lock held{lock_};
  if (channel_ == nullptr) {
    if (auto transport = net::make_btl_transport(net::BtlUser::point_to_point)) {
      channel_ = std::make_unique<net::Channel>(std::move(transport), lock_,
                                                static_cast<net::Receiver&>(*this));
      // Also for stock components that use BTLs, which count on the pml for this.
      channel_->connect();
    }
  }
  for (const ompi_proc_t* process : processes) {
    if (process->super.proc_name.jobid == opal_process_info.my_name.jobid) continue;
    // The other job may speak first, and a BTL hears only those that it knows.
    spans_nodes_ = true;
    std::ignore = link_to(peer_named(mca::id_of(process->super)));
  }
  return OMPI_SUCCESS;
}

void Native::close_session() {
  // Sends that have completed may still be here. Their receivers may be gone, hence the limit.
  constexpr std::uint64_t longest_silence = 2'000'000'000;
  const auto owes_peers = [this] {
    return spilled_bytes_ != 0 || !busy_.empty() || (channel_ != nullptr && !channel_->idle());
  };
  for (std::uint64_t heard = mca::now(); owes_peers() && mca::now() - heard < longest_silence;) {
    // No barrier comes before the end of a session, so there a receiver may be any time away.
    const bool awaits_receive =
        spilled_bytes_ != 0 && ompi_mpi_state == OMPI_MPI_STATE_NOT_INITIALIZED;
    if (progress() > 0 || awaits_receive) heard = mca::now();
    mca::progress();
  }
  const std::scoped_lock held{lock_};
  busy_.clear();
  stopped_.clear();
  spilled_bytes_ = 0;
  for (auto& [process, peer] : peers_) {
    peer.clear = peer.listed_as_busy = peer.awaits_progress = peer.told_to_stop = false;
    peer.throttle = Throttle::none;
    peer.notices.clear();
    peer.messages = peer.pulled = {};
    peer.link.leave_network();
  }
  channel_.reset();
}

std::unique_ptr<Context>& Native::home_of(const ompi_communicator_t& comm) {
  if (!OMPI_COMM_IS_GLOBAL_INDEX(&comm)) return extended_contexts_[extended_id(comm)];
  contexts_.resize(std::max<std::size_t>(contexts_.size(), comm.c_index + 1));
  return contexts_[comm.c_index];
}

void Native::add_communicator(ompi_communicator_t& comm) {
  const std::scoped_lock held{lock_};
  std::unique_ptr<Context>& context = home_of(comm);
  if (context == nullptr) context = std::make_unique<Context>();
  context->id = comm.c_index | (OMPI_COMM_IS_GLOBAL_INDEX(&comm) ? 0 : aliased);
  context->own_rank = comm.c_my_rank;
  context->peers.assign(comm.c_remote_group->grp_proc_count, nullptr);
  comm.c_pml_comm = reinterpret_cast<mca_pml_comm_t*>(context.get());
}

void Native::remove_communicator(ompi_communicator_t& comm) {
  const std::scoped_lock held{lock_};
  for (Unexpected* message : context_of(comm).matcher.messages()) {
    discard(static_cast<Arrival&>(*message));
  }
  if (OMPI_COMM_IS_GLOBAL_INDEX(&comm)) {
    home_of(comm).reset();
  } else {
    extended_contexts_.erase(extended_id(comm));
  }
  comm.c_pml_comm = nullptr;
}

[[gnu::noinline]] Context& Native::find_or_add_context(Peer& writer, ContextId id) {
  if ((id & aliased) == 0) contexts_.resize(std::max<std::size_t>(contexts_.size(), id + 1));
  std::unique_ptr<Context>& context =
      (id & aliased) == 0 ? contexts_[id] : extended_contexts_[writer.aliases.at(id)];
  if (context == nullptr) context = std::make_unique<Context>();
  return *context;
}

[[gnu::noinline]] Peer& Native::peer_named(ProcessId process) {
  return peers_.try_emplace(process, process).first->second;
}

[[gnu::noinline]] Peer& Native::introduce(ompi_communicator_t& comm, int rank) {
  Context& context = context_of(comm);
  Peer& peer = peer_named(mca::id_of(*comm.c_remote_group, rank));
  if ((context.id & aliased) != 0) notify(peer, Alias{Kind::alias, context.id, extended_id(comm)});
  context.peers[rank] = &peer;
  return peer;
}

Link& Native::link_to(Peer& peer) {
  if (peer.link.is_open()) [[likely]] {
    return peer.link;
  }
  if (inbox_ && shm::reaches(peer.process)) {
    peer.link.open(shm::neighbour(peer.process));
  } else if (channel_ != nullptr) {
    peer.link.open(*channel_, peer.process);
  } else {
    report_no_btl(peer.process);
  }
  return peer.link;
}

Flow& Native::open_flow(Peer& peer, Op* op) {
  Flow& flow = flows_.take();
  flow.transport = this;
  flow.peer = &peer;
  flow.op = op;
  flow.begun = false;
  flow.counterpart = 0;
  flow.timed_since = 0;
  flow.meeting = nullptr;
  if (op != nullptr) flow.walk(op->call);
  return flow;
}

[[gnu::noinline]] void Native::close_flow(Flow& flow) {
  if (flow.timed_since != 0) {
    flow.peer->chooser.record(flow.way, flow.op->req_status._ucount, mca::now() - flow.timed_since);
  }
  if (flow.op != nullptr) finished_.push(*flow.op);
  if (flow.meeting != nullptr) idle_meetings_.push_back(flow.meeting);
  if (flow.spilled != nullptr) spilled_bytes_ -= flow.head.bytes;
  flow.spilled.reset();
  flow.exposure.reset();
  flow.source.reset();
  flows_.give(flow);
}

[[gnu::flatten]] void Native::receive(Endpoint& from, Bytes message) {
  if (last_heard_ == nullptr || last_heard_->process != from.process())
    last_heard_ = &peer_named(from.process());
  handle(*last_heard_, message, true);
}

bool Native::has_chores() const {
  return !busy_.empty() || !copying_.empty() || (inbox_ && inbox_->pending());
}

void Native::accept_rings() {
  while (inbox_ && inbox_->pending()) {
    const shm::Ring ring = inbox_->accept();
    Peer& peer = peer_named(ring.control->writer);
    peer.inbound = shm::RingReader{ring};
    rings_.push_back(&peer);
  }
}

[[gnu::noinline]] int Native::do_chores() {
  accept_rings();
  const auto relieved = std::erase_if(busy_, [this](Peer* peer) {
    peer->awaits_progress = false;
    peer->listed_as_busy = !advance(*peer);
    return !peer->listed_as_busy;
  });
  return static_cast<int>(relieved) + end_shared_copies();
}

// The channel needs no turn here: over BTLs it is served from Open MPI's loop.
inline int Native::poll() {
  looks_since_progress_ = 0;
  int events = has_chores() ? do_chores() : 0;
  for (Peer* peer : rings_) {
    if (!peer->inbound.peek().empty()) events += read_ring(*peer);
  }
  return events;
}

int Native::progress() noexcept {
  if (!lock_.try_lock()) return 0;
  int events = 0;
  try {
    events = poll();
  } catch (const std::exception& error) {
    mca::fatal(text("cannot store a message that has no receive yet: ", error.what()));
  }
  Fifo<Op> finished = std::exchange(finished_, {});
  lock_.unlock();
  for (; !finished.empty(); ++events) finished.pop()->done();
  return events;
}

bool Native::may_spin() { return !mca::oversubscribed() && !mca::hooks_active(); }

bool Native::spin_for(const ompi_request_t& request) {
  if (REQUEST_COMPLETE(&request)) return true;
  if (request.req_type != OMPI_REQUEST_PML || spans_nodes_ || !may_spin()) return false;
  for (unsigned polls = 0; polls < most_polls; ++polls) {
    const int events = progress();
    if (REQUEST_COMPLETE(&request)) return true;
    if (events == 0) mca::relax_core();
  }
  return false;
}

void Native::wait(Op& op) {
  for (mca::Waiter waiter; !spin_for(op);) {
    waiter.idle();
    // That loop calls `progress` too, but it hears the network last.
    if (spans_nodes_) progress();
  }
  // Pairs with the exchange that completed the request on another thread.
  std::atomic_thread_fence(std::memory_order_acquire);
}

namespace {

Native& transport = *new Native;
const ompi_request_fns_t stock = ompi_request_functions;

// Open MPI's own waits see a message only between the turns of every other component.
int wait_for_one(ompi_request_t** request, ompi_status_public_t* status) {
  transport.spin_for(**request);
  return stock.req_wait(request, status);
}

int wait_for_all(std::size_t count, ompi_request_t** requests, ompi_status_public_t* statuses) {
  for (const ompi_request_t* request : std::span{requests, count}) {
    if (!transport.spin_for(*request)) break;
  }
  return stock.req_wait_all(count, requests, statuses);
}

int add_processes(std::span<ompi_proc_t*> processes) {
  ompi_request_functions.req_wait = wait_for_one;
  ompi_request_functions.req_wait_all = wait_for_all;
  return transport.add_processes(processes);
}

template <void (Native::*Change)(ompi_communicator_t&)>
int change_communicators(ompi_communicator_t* comm) {
  return mca::guarded([&] {
    (transport.*Change)(*comm);
    return OMPI_SUCCESS;
  });
}

int remove_processes(ompi_proc_t** processes, std::size_t count) {
  return mca::guarded([&]() -> int {
    // Open MPI does this once, as the last session ends, while the BTLs still run.
    transport.close_session();
    ompi_request_functions = stock;
    if (mca_bml.bml_del_procs == nullptr) return OMPI_SUCCESS;
    return mca_bml.bml_del_procs(count, processes);
  });
}

}  // namespace

Lifecycle serve_natively(mca_pml_base_module_t& module) {
  transport.open_session();
  RequestLayer<Native>::serve(transport, module);
  module.pml_progress = [] { return transport.progress(); };
  module.pml_add_comm = change_communicators<&Native::add_communicator>;
  module.pml_del_comm = change_communicators<&Native::remove_communicator>;
  module.pml_del_procs = remove_processes;
  module.pml_max_contextid = aliased - 1;
  module.pml_max_tag = INT_MAX;
  module.pml_flags = MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID;
  return {.add_procs = add_processes, .finalize = []() -> int {
            return mca_bml.bml_finalize == nullptr ? OMPI_SUCCESS : mca_bml.bml_finalize();
          }};
}

}  // namespace godwit::pml
