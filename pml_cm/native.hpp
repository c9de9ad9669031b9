// Godwit's own transport: hashed matching, rings on the node, and BTLs between nodes.
#pragma once

#include <map>

#include "godwit/shm/shared_copy.hpp"
#include "request_layer.hpp"
#include "state.hpp"

namespace godwit::pml {

/// One lock guards all of it, and requests are completed only after that is released. There is one
/// for the life of the process, since rings outlive MPI_Finalize.
class Native final : net::Receiver {
 public:
  using Op = NativeOp;

  // What the request layer needs.
  [[nodiscard]] bool send_at_once(const Call& call);
  [[nodiscard]] Shortcut send_directly(const Call& call, SendMode mode);
  [[nodiscard]] Shortcut receive_directly(const Call& call, ompi_status_public_t& status);
  int start_send(Op& op);
  int start_receive(Op& op);
  int start_matched_receive(Op& op, ompi_message_t** message);
  int cancel_receive(Op& op);
  void wait(Op& op);
  int probe(const Call& call, int& found, ompi_message_t** message, ompi_status_public_t& status);

  // What the component needs.
  void open_session();
  int add_processes(std::span<ompi_proc_t*> processes);
  void add_communicator(ompi_communicator_t& comm);
  void remove_communicator(ompi_communicator_t& comm);
  void close_session();
  /// Returns the number of events.
  int progress() noexcept;
  /// Polls for a moment, where that is the fastest way to wait. Returns whether it is complete.
  bool spin_for(const ompi_request_t& request);

 private:
  friend struct Flow;
  /// A microsecond or two: long enough for a round trip, and too short for others to mind.
  static constexpr unsigned most_polls = 64;
  /// A receive whose sender is still copying its last piece.
  struct Copying {
    Flow* flow;
    const shm::SharedCopy* copy;
  };

  // native.cpp: peers, communicators and progress.
  [[nodiscard]] static Context& context_of(const ompi_communicator_t& comm) {
    return *reinterpret_cast<Context*>(comm.c_pml_comm);
  }
  [[nodiscard]] Context& context_named(Peer& writer, ContextId id);
  [[nodiscard]] Context& find_or_add_context(Peer& writer, ContextId id);
  [[nodiscard]] std::unique_ptr<Context>& home_of(const ompi_communicator_t& comm);
  [[nodiscard]] Peer& peer_of(const Call& call);
  [[nodiscard]] Peer& introduce(ompi_communicator_t& comm, int rank);
  [[nodiscard]] Peer& peer_named(ProcessId process);
  [[nodiscard]] Link& link_to(Peer& peer);
  [[nodiscard]] Flow& open_flow(Peer& peer, Op* op);
  /// Finishes its request too, if it still has one.
  void close_flow(Flow& flow);
  /// Runs `work` under the lock. If that finishes `op`, so does this call.
  template <class Work>
  int start(Op& op, Work work);
  [[nodiscard]] bool has_chores() const;
  int do_chores();
  void accept_rings();
  int poll();
  [[nodiscard]] static bool may_spin();
  void receive(Endpoint& from, Bytes message) override;

  // sending.cpp.
  void send(Op& op);
  template <class Record>
  void notify(Peer& peer, const Record& record);
  void write_notice(Peer& peer, Bytes record);
  void make_busy(Peer& peer);
  /// Each writes what it can, and returns whether that was all.
  bool advance(Peer& peer);
  bool advance_message(Flow& flow);
  bool begin_message(Flow& flow);
  static bool write_fragments(Flow& flow);
  static bool held_back(Peer& peer);
  void handle_reply(Peer& peer, const Reply& reply);
  void listen_briefly(Peer& peer);

  // receiving.cpp.
  int read_ring(Peer& peer);
  /// Returns false, and does nothing, if the record would have to be stored and `may_store` is off.
  bool handle(Peer& peer, Bytes record, bool may_store);
  void handle_unmatched_kind(Peer& peer, Kind kind, Bytes record);
  void handle_fragment(Peer& peer, Bytes record);
  void deliver_head(Op& op, Peer& peer, const Head& head, Bytes payload);
  void store_early(Context& context, Peer& peer, Bytes record);
  void deliver_early(Op& op, Arrival& arrival);
  void discard(Arrival& arrival);
  void relieve(Peer& peer);
  void let_go_on(Peer& peer);
  [[nodiscard]] Shortcut take_early(const Call& call, Arrival& arrival,
                                    ompi_status_public_t& status);
  [[nodiscard]] Shortcut take_from_ring(const Call& call, Peer& peer, ompi_status_public_t& status);

  // rendezvous.cpp.
  void prepare_offer(Flow& flow);
  bool write_offer(Flow& flow);
  [[nodiscard]] bool try_spill(Flow& flow);
  void accept_offer(Op& op, Peer& peer, Bytes record);
  [[nodiscard]] bool fetch_from_neighbour(Flow& flow, const Offer& offer);
  void fetch_from_network(Flow& flow, const Offer& offer, Bytes key);
  static void help(Flow& flow, const Reply& reply);
  void end_fetch(Flow& flow);
  int end_shared_copies();
  [[nodiscard]] std::byte* take_meeting();

  mca::Mutex lock_;
  /// Counts down with the work of calls that never reach the progress loop.
  std::ptrdiff_t sending_allowance_ = 0;
  unsigned looks_since_progress_ = 0;
  unsigned direct_receives_ = 0;
  std::size_t posted_ = 0;  // Receives in all matchers.
  Fifo<Op> finished_;
  std::vector<Peer*> rings_;
  std::vector<Peer*> busy_;
  std::vector<Copying> copying_;
  std::optional<shm::Inbox> inbox_;
  std::unique_ptr<net::Channel> channel_;
  bool spans_nodes_ = false;

  std::vector<std::unique_ptr<Context>> contexts_;
  std::map<ExtendedId, std::unique_ptr<Context>> extended_contexts_;
  std::unordered_map<ProcessId, Peer> peers_;
  Peer* last_heard_ = nullptr;  // Over the network.
  std::size_t unexpected_bytes_ = 0;
  std::size_t spilled_bytes_ = 0;
  std::vector<Peer*> stopped_;
  Pool<Flow> flows_;
  Pool<Arrival> arrivals_;
  std::vector<std::byte*> idle_meetings_;
};

/// Fills in a receive's status, and returns how many of the message's bytes its buffer takes.
inline std::size_t settle(ompi_status_public_t& status, const Call& call, Envelope envelope,
                          std::size_t message_bytes) {
  const std::size_t bytes = std::min(message_bytes, call.bytes());
  status.MPI_SOURCE = envelope.source;
  status.MPI_TAG = envelope.tag;
  status.MPI_ERROR = bytes == message_bytes ? MPI_SUCCESS : MPI_ERR_TRUNCATE;
  status._ucount = bytes;
  return bytes;
}

inline Peer& Native::peer_of(const Call& call) {
  Peer* peer = context_of(*call.comm).peers[call.rank];
  return peer != nullptr ? *peer : introduce(*call.comm, call.rank);
}

inline Context& Native::context_named(Peer& writer, ContextId id) {
  const bool known = id < contexts_.size() && contexts_[id] != nullptr;
  return known ? *contexts_[id] : find_or_add_context(writer, id);
}

template <class Work>
int Native::start(Op& op, Work work) {
  {
    const std::scoped_lock held{lock_};
    work();
    // Other requests are left to the progress loop: their callbacks may want the caller's locks.
    if (finished_.front() != &op) return MPI_SUCCESS;
    finished_.pop();
  }
  op.done();
  return MPI_SUCCESS;
}

template <class Record>
void Native::notify(Peer& peer, const Record& record) {
  write_notice(peer, bytes_of(record));
}

}  // namespace godwit::pml
