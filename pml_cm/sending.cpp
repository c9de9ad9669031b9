// The native transport's sending side: what goes at once, and what waits for room or permission.
#include "native.hpp"
#include "transports.hpp"

namespace godwit::pml {
namespace {

/// How long a stopped sender waits for a sign that its receiver is catching up, in nanoseconds.
constexpr std::uint64_t patience = 20'000'000;
/// How many envelopes it then sends before it waits again.
constexpr unsigned spills_at_once = 8192;
/// A sender that never waits looks for a request to stop after this many bytes.
constexpr std::ptrdiff_t bytes_between_looks = 256 * KiB;
constexpr unsigned most_looks_without_progress = 16;

Header header_for(Kind kind, const Context& context, const Call& call) {
  return {kind, context.id, {context.own_rank, call.tag}};
}

void hold_back(Peer& peer) {
  peer.throttle = Throttle::waiting;
  peer.patience_ends = 0;
}

void allow_spills(Peer& peer) {
  peer.throttle = Throttle::spilling;
  peer.spills_left = spills_at_once;
}

}  // namespace

bool Native::send_at_once(const Call& call) {
  const std::size_t bytes = call.bytes();
  const std::scoped_lock held{lock_};
  const Context& context = context_of(*call.comm);
  Peer* peer = context.peers[call.rank];
  if (peer == nullptr || !peer->clear || bytes > peer->link.whole_limit() ||
      !peer->link.write(header_for(Kind::whole, context, call), call, bytes)) {
    return false;
  }
  peer->link.count_message();
  sending_allowance_ -= static_cast<std::ptrdiff_t>(bytes + cache_line);
  if (sending_allowance_ < 0) [[unlikely]] {
    listen_briefly(*peer);
  }
  return true;
}

Shortcut Native::send_directly(const Call& call, SendMode mode) {
  if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS || !send_at_once(call)) return {};
  return MPI_SUCCESS;
}

[[gnu::noinline]] void Native::listen_briefly(Peer& peer) {
  sending_allowance_ = bytes_between_looks;
  if (peer.link.neighbour() != nullptr) {
    accept_rings();
    if (peer.inbound.ring().data != nullptr) read_ring(peer);
  } else {
    channel_->drive();
    channel_->progress();
    // Only Open MPI's loop hears tcp, and a send must not run that: its caller may hold locks.
    if (!channel_->abilities().rdma && ++looks_since_progress_ >= most_looks_without_progress) {
      peer.awaits_progress = true;
      make_busy(peer);
    }
  }
}

[[gnu::noinline]] int Native::start_send(Op& op) {
  return start(op, [&] { send(op); });
}

void Native::send(Op& op) {
  const Call& call = op.call;
  Peer& peer = peer_of(call);
  link_to(peer).count_message();
  Flow& flow = open_flow(peer, &op);
  flow.left = call.bytes();
  flow.dense = call.dense();
  const bool synchronous = op.mode == MCA_PML_BASE_SEND_SYNCHRONOUS;
  flow.head = {header_for(Kind::head, context_of(*call.comm), call), flow.left,
               synchronous ? flow.token() : 0};
  sending_allowance_ -= static_cast<std::ptrdiff_t>(cache_line);
  if (flow.left <= peer.link.eager_limit()) {
    sending_allowance_ -= static_cast<std::ptrdiff_t>(flow.left);
  }
  peer.messages.push(flow);
  if (!advance(peer)) make_busy(peer);
  if (sending_allowance_ < 0) listen_briefly(peer);
}

[[gnu::noinline]] void Native::write_notice(Peer& peer, Bytes record) {
  if (peer.notices.empty() && link_to(peer).write(record)) return;
  peer.notices.emplace_back(record.begin(), record.end());
  make_busy(peer);
}

void Native::make_busy(Peer& peer) {
  peer.clear = false;
  if (!peer.listed_as_busy) busy_.push_back(&peer);
  peer.listed_as_busy = true;
}

bool Native::advance(Peer& peer) {
  peer.clear = false;
  for (; !peer.notices.empty(); peer.notices.pop_front()) {
    if (!peer.link.write(peer.notices.front())) return false;
  }
  while (!peer.messages.empty() && advance_message(*peer.messages.front())) {
    Flow& flow = *peer.messages.pop();
    if (flow.head.sender == 0) close_flow(flow);
  }
  while (!peer.pulled.empty() && write_fragments(*peer.pulled.front())) {
    close_flow(*peer.pulled.pop());
  }
  const bool all_written = peer.messages.empty() && peer.pulled.empty();
  peer.clear = all_written && peer.throttle == Throttle::none && !peer.awaits_progress;
  return all_written;
}

bool Native::advance_message(Flow& flow) {
  if (!flow.begun && !begin_message(flow)) return false;
  flow.begun = true;
  return flow.head.header.kind == Kind::offer || write_fragments(flow);
}

bool Native::held_back(Peer& peer) {
  if (peer.awaits_progress) return true;
  if (peer.throttle == Throttle::spilling && peer.spills_left-- == 0) hold_back(peer);
  if (peer.throttle != Throttle::waiting) return false;
  const std::uint64_t time = mca::now();
  if (peer.patience_ends == 0) peer.patience_ends = time + patience;
  if (time < peer.patience_ends) return true;
  allow_spills(peer);
  return false;
}

bool Native::begin_message(Flow& flow) {
  Peer& peer = *flow.peer;
  if (held_back(peer)) return false;
  // An offer takes more of the receiver's memory than the smallest payloads do.
  const bool stays_here = peer.throttle == Throttle::spilling && flow.left > sizeof(Offer);
  if (stays_here || flow.left > peer.link.eager_limit() || flow.head.header.kind == Kind::offer) {
    return write_offer(flow);
  }
  const std::size_t bytes = std::min(flow.left, peer.link.piece_of(flow.left, flow.dense));
  if (!peer.link.write(bytes_of(flow.head), flow.cursor, bytes)) return false;
  flow.left -= bytes;
  return true;
}

bool Native::write_fragments(Flow& flow) {
  Link& link = flow.peer->link;
  const Fragment fragment{.kind = Kind::fragment, .receiver = flow.counterpart};
  const std::size_t piece = link.piece_of(flow.head.bytes, flow.dense);
  while (flow.left != 0) {
    const std::size_t bytes = std::min(flow.left, piece);
    if (!link.write(bytes_of(fragment), flow.cursor, bytes)) return false;
    flow.left -= bytes;
  }
  return true;
}

void Native::handle_reply(Peer& peer, const Reply& reply) {
  switch (reply.kind) {
    case Kind::taken: {
      Flow& flow = Flow::named(reply.sender);
      flow.head.sender = 0;
      // A synchronous message may be matched before all of it has been written.
      if (&flow != peer.messages.front()) close_flow(flow);
      return;
    }
    case Kind::pull: {
      Flow& flow = Flow::named(reply.sender);
      flow.counterpart = reply.receiver;
      flow.left = reply.bytes;
      peer.pulled.push(flow);
      break;
    }
    case Kind::help: return help(Flow::named(reply.sender), reply);
    case Kind::stop: hold_back(peer); break;
    case Kind::more: allow_spills(peer); break;
    default: peer.throttle = Throttle::none;
  }
  if (!advance(peer)) make_busy(peer);
}

}  // namespace godwit::pml
