// The native transport's receiving side: matching, and messages that come before their receive.
#include "native.hpp"
#include "transports.hpp"

namespace godwit::pml {
namespace {

/// A sender of whom this rank holds less is never stopped for what others have sent.
constexpr std::size_t fair_share = 256 * KiB;

Envelope wanted_by(const Call& call) { return {call.rank, call.tag}; }

/// The head of a record that begins a message, and as much of the payload as it carries.
std::pair<Head, Bytes> parse(Bytes record) {
  const auto header = load<Header>(record.data());
  if (header.kind != Kind::whole) return {load<Head>(record.data()), payload_after<Head>(record)};
  const Bytes payload = payload_after<Header>(record);
  return {{header, payload.size(), 0}, payload};
}

void fill(ompi_status_public_t& status, const Call& call, Envelope envelope, Bytes payload) {
  const std::size_t bytes = settle(status, call, envelope, payload.size());
  if (bytes < long_payload && call.dense()) [[likely]] {
    return copy_bytes(call.start(), payload.data(), bytes);
  }
  take_payload(call, payload.first(bytes));
}

/// Takes what the buffer has room for, and drops the rest.
void pour(Flow& flow, Bytes payload) {
  take_payload(flow.cursor, payload.first(std::min(payload.size(), flow.cursor.remaining())));
  flow.left -= payload.size();
}

}  // namespace

[[gnu::flatten, gnu::noinline]] int Native::read_ring(Peer& peer) {
  constexpr int most_in_turn = 256;
  int records = 0;
  while (records < most_in_turn) {
    const Bytes record = peer.inbound.peek();
    if (record.empty()) break;
    // Once some wait has ended, the receive for the next message is probably about to be posted.
    if (!handle(peer, record, finished_.empty() || records == 0)) break;
    peer.inbound.pop();
    peer.inbound.release_lazily();
    ++records;
    // A look at the next line would take it from its writer, and delay whoever has been waiting.
    if (posted_ == 0 && !finished_.empty()) break;
  }
  return records;
}

bool Native::handle(Peer& peer, Bytes record, bool may_store) {
  const auto header = load<Header>(record.data());
  if (header.kind > Kind::offer) {
    handle_unmatched_kind(peer, header.kind, record);
    return true;
  }
  Context& context = context_named(peer, header.context);
  Posted* receive = context.matcher.take_receive(header.envelope);
  if (receive == nullptr) {
    if (may_store) store_early(context, peer, record);
    return may_store;
  }
  --posted_;
  auto& op = static_cast<Op&>(*receive);
  if (header.kind == Kind::whole) [[likely]] {
    fill(op.req_status, op.call, header.envelope, payload_after<Header>(record));
    finished_.push(op);
  } else if (header.kind == Kind::head) {
    deliver_head(op, peer, load<Head>(record.data()), payload_after<Head>(record));
  } else {
    accept_offer(op, peer, record);
  }
  return true;
}

[[gnu::noinline]] void Native::handle_unmatched_kind(Peer& peer, Kind kind, Bytes record) {
  if (kind == Kind::fragment) {
    handle_fragment(peer, record);
  } else if (kind == Kind::alias) {
    const auto alias = load<Alias>(record.data());
    peer.aliases[alias.context] = alias.id;
  } else {
    handle_reply(peer, load<Reply>(record.data()));
  }
}

void Native::handle_fragment(Peer& peer, Bytes record) {
  const Token token = load<Fragment>(record.data()).receiver;
  Flow& flow = token == 0 ? *peer.inflow : Flow::named(token);
  pour(flow, payload_after<Fragment>(record));
  if (flow.left != 0) return;
  if (token == 0) peer.filling = nullptr;
  close_flow(flow);
}

[[gnu::noinline]] void Native::deliver_head(Op& op, Peer& peer, const Head& head, Bytes payload) {
  if (head.sender != 0) notify(peer, Reply{.kind = Kind::taken, .sender = head.sender});
  if (payload.size() == head.bytes) {
    fill(op.req_status, op.call, head.header.envelope, payload);
    finished_.push(op);
    return;
  }
  settle(op.req_status, op.call, head.header.envelope, head.bytes);
  peer.inflow = &open_flow(peer, &op);
  peer.inflow->left = head.bytes;
  pour(*peer.inflow, payload);
}

[[gnu::noinline]] void Native::store_early(Context& context, Peer& peer, Bytes record) {
  const auto [head, payload] = parse(record);
  Arrival& arrival = arrivals_.take();
  arrival.envelope = head.header.envelope;
  arrival.peer = &peer;
  arrival.bytes = head.bytes;
  arrival.sender = head.sender;
  arrival.offered = head.header.kind == Kind::offer;
  const Bytes present = arrival.offered ? record : payload;
  arrival.stored_bytes = arrival.offered ? record.size() : head.bytes;
  if (arrival.stored_bytes > Arrival::inline_bytes) {
    arrival.large = std::make_unique_for_overwrite<std::byte[]>(arrival.stored_bytes);
  }
  copy_bytes(arrival.stored(), present.data(), present.size());
  if (present.size() < arrival.stored_bytes) {
    peer.filling = &arrival;
    peer.inflow = &open_flow(peer, nullptr);
    peer.inflow->left = arrival.bytes - present.size();
    peer.inflow->walk(arrival.stored() + present.size(), peer.inflow->left);
  }
  context.matcher.add(arrival);

  unexpected_bytes_ += arrival.footprint();
  peer.unexpected_bytes += arrival.footprint();
  if (peer.told_to_stop) {
    constexpr unsigned messages_between_pleas = 2048;
    if (++peer.stored_since_stop % messages_between_pleas == 0 && posted_ > 0)
      notify(peer, Reply{.kind = Kind::more});
  } else if (unexpected_bytes_ > settings.unexpected_limit.value() &&
             peer.unexpected_bytes > fair_share) {
    stopped_.push_back(&peer);
    peer.told_to_stop = true;
    notify(peer, Reply{.kind = Kind::stop});
  }
}

void Native::deliver_early(Op& op, Arrival& arrival) {
  Peer& peer = *arrival.peer;
  Bytes present{arrival.stored(), arrival.stored_bytes};
  if (arrival.offered) {
    accept_offer(op, peer, present);
  } else if (arrival.sender == 0 && peer.filling != &arrival) {
    fill(op.req_status, op.call, arrival.envelope, present);
    finished_.push(op);
  } else {
    if (peer.filling == &arrival) {
      // What is still on its way goes straight to the receive's buffer.
      present = present.first(arrival.bytes - peer.inflow->left);
      peer.filling = nullptr;
      close_flow(*peer.inflow);
    }
    deliver_head(op, peer, {{Kind::head, 0, arrival.envelope}, arrival.bytes, arrival.sender},
                 present);
  }
  discard(arrival);
}

void Native::discard(Arrival& arrival) {
  Peer& peer = *arrival.peer;
  if (peer.filling == &arrival) {
    peer.filling = nullptr;
    peer.inflow->walk(nullptr, 0);
  }
  unexpected_bytes_ -= arrival.footprint();
  peer.unexpected_bytes -= arrival.footprint();
  arrival.large.reset();
  arrivals_.give(arrival);
  if (!stopped_.empty()) [[unlikely]] {
    relieve(peer);
  }
}

[[gnu::noinline]] void Native::relieve(Peer& peer) {
  constexpr std::uint64_t nanoseconds_between_signs = 2'000'000;
  if (unexpected_bytes_ < settings.unexpected_limit.value() / 4 * 3) {
    while (!stopped_.empty()) let_go_on(*stopped_.back());
  }
  if (!peer.told_to_stop) return;
  if (peer.unexpected_bytes < fair_share / 2) return let_go_on(peer);
  if (const std::uint64_t time = mca::now(); time >= peer.next_sign && peer.notices.empty()) {
    peer.next_sign = time + nanoseconds_between_signs;
    notify(peer, Reply{.kind = Kind::stop});
  }
}

void Native::let_go_on(Peer& peer) {
  std::erase(stopped_, &peer);
  peer.told_to_stop = false;
  notify(peer, Reply{.kind = Kind::go});
}

int Native::start_receive(Op& op) {
  return start(op, [&] {
    Matcher& matcher = context_of(*op.call.comm).matcher;
    op.envelope = wanted_by(op.call);
    if (Unexpected* message = matcher.find_message(op.envelope)) {
      matcher.remove(*message);
      deliver_early(op, static_cast<Arrival&>(*message));
    } else {
      matcher.add(op);
      ++posted_;
    }
  });
}

int Native::start_matched_receive(Op& op, ompi_message_t** message) {
  auto& arrival = *static_cast<Arrival*>((*message)->req_ptr);
  ompi_message_return(std::exchange(*message, MPI_MESSAGE_NULL));
  return start(op, [&] { deliver_early(op, arrival); });
}

int Native::cancel_receive(Op& op) {
  return start(op, [&] {
    if (!context_of(*op.call.comm).matcher.remove(op)) return;
    --posted_;
    op.req_status._cancelled = 1;
    finished_.push(op);
  });
}

int Native::probe(const Call& call, int& found, ompi_message_t** message,
                  ompi_status_public_t& status) {
  const std::scoped_lock held{lock_};
  Matcher& matcher = context_of(*call.comm).matcher;
  auto* arrival = static_cast<Arrival*>(matcher.find_message(wanted_by(call)));
  found = arrival != nullptr ? 1 : 0;
  if (message != nullptr) *message = MPI_MESSAGE_NULL;
  if (arrival == nullptr) return MPI_SUCCESS;
  status = {arrival->envelope.source, arrival->envelope.tag, MPI_SUCCESS, 0, arrival->bytes};
  if (message == nullptr) return MPI_SUCCESS;
  ompi_message_t* claim = ompi_message_alloc();
  if (claim == nullptr) return MPI_ERR_NO_MEM;
  matcher.remove(*arrival);
  claim->comm = call.comm;
  claim->req_ptr = arrival;
  claim->peer = arrival->envelope.source;
  claim->count = arrival->bytes;
  *message = claim;
  return MPI_SUCCESS;
}

Shortcut Native::receive_directly(const Call& call, ompi_status_public_t& status) {
  // A loop of receives that never wait must not starve whoever else needs this rank.
  constexpr unsigned receives_between_rounds = 256;
  const std::scoped_lock held{lock_};
  if (++direct_receives_ % receives_between_rounds == 0) {
    lock_.unlock();
    mca::progress();
    lock_.lock();
  }
  Context& context = context_of(*call.comm);
  Matcher& matcher = context.matcher;
  if (Unexpected* message = matcher.find_message(wanted_by(call))) {
    return take_early(call, static_cast<Arrival&>(*message), status);
  }
  // An older receive may have the right to the next message.
  if (matcher.has_receives() || call.rank == MPI_ANY_SOURCE) return {};
  Peer* peer = context.peers[call.rank];
  // Introducing an alias writes to the peer, which may have sent its last message and ended.
  if (peer == nullptr && (context.id & aliased) == 0) peer = &introduce(*call.comm, call.rank);
  if (peer == nullptr || peer->inbound.ring().data == nullptr) return {};
  return take_from_ring(call, *peer, status);
}

Shortcut Native::take_early(const Call& call, Arrival& arrival, ompi_status_public_t& status) {
  if (arrival.sender != 0 || arrival.peer->filling == &arrival) return {};
  context_of(*call.comm).matcher.remove(arrival);
  fill(status, call, arrival.envelope, {arrival.stored(), arrival.bytes});
  discard(arrival);
  return status.MPI_ERROR;
}

Shortcut Native::take_from_ring(const Call& call, Peer& peer, ompi_status_public_t& status) {
  const bool spins = may_spin() && !has_chores() && finished_.empty() && !mca::multithreaded();
  Bytes record = peer.inbound.peek();
  for (unsigned polls = spins ? most_polls : 0; record.empty(); record = peer.inbound.peek()) {
    if (polls-- == 0) return {};
    mca::relax_core();
  }
  const auto header = load<Header>(record.data());
  if (header.kind > Kind::head || !wanted_by(call).accepts(header.envelope) ||
      &context_named(peer, header.context) != &context_of(*call.comm)) {
    return {};
  }
  const auto [head, payload] = parse(record);
  if (payload.size() != head.bytes) return {};
  if (head.sender != 0) notify(peer, Reply{.kind = Kind::taken, .sender = head.sender});
  fill(status, call, header.envelope, payload);
  peer.inbound.pop();
  peer.inbound.release_lazily();
  return status.MPI_ERROR;
}

}  // namespace godwit::pml
