#include "godwit/net/channel.hpp"

#include <array>
#include <utility>

#include "godwit/mca/counter.hpp"
#include "godwit/mca/message.hpp"
#include "wire.hpp"

namespace godwit::net {
namespace {

mca::Counter messages_sent{"net_messages", "Messages sent to other processes over a network"};
mca::Counter rdma_transfers{"net_rdma_transfers", "Puts, gets and atomics that a network carried"};
mca::Counter emulated_transfers{"net_emulated_transfers",
                                "Puts, gets and atomics that travelled as messages"};
mca::Counter backlog_entries{"net_backlogged",
                             "Messages and transfers that had to wait for the network"};

class Unregistered final : public Registration {
 public:
  [[nodiscard]] Bytes key() const override { return {}; }
};

/// Whether the transport took the message.
bool offer(Transport& transport, Endpoint& to, std::span<const Bytes> parts) {
  const Outcome outcome = transport.send(to, parts);
  if (outcome == Outcome::failed) [[unlikely]] {
    mca::fatal(text("the network failed on the way to ", mca::describe(to.process())));
  }
  return outcome != Outcome::retry;
}

/// The network's callers are C, and a lost message or completion cannot be made good.
[[noreturn]] void stop_at_network(const std::exception& error) {
  mca::fatal(text("cannot handle what the network delivered: ", error.what()));
}

void append(std::vector<std::byte>& buffer, Bytes bytes) {
  buffer.insert(buffer.end(), bytes.begin(), bytes.end());
}

}  // namespace

Channel::Channel(std::unique_ptr<Transport> transport, mca::Mutex& lock, Receiver& receiver)
    : lock_{lock},
      receiver_{receiver},
      abilities_{transport->abilities()},
      needs_polling_{!transport->polled_by_open_mpi()},
      self_{transport->self()},
      transport_{std::move(transport)} {
  static_assert(sizeof(Header) == header_bytes);
  transport_->listen(*this);
}

Channel::~Channel() = default;

Endpoint& Channel::endpoint(ProcessId process) { return link_to(process).endpoint; }

Link& Channel::link_to(ProcessId process) {
  if (recent_ != nullptr && recent_->endpoint.process() == process) return *recent_;
  auto found = links_.find(process);
  if (found == links_.end()) {
    Endpoint& peer = transport_->endpoint(process);
    found = links_.emplace(process, std::make_unique<Link>(peer)).first;
    peer.link_ = found->second.get();
  }
  recent_ = found->second.get();
  return *recent_;
}

std::unique_ptr<Registration> Channel::expose(void* memory, std::size_t bytes, Caching caching) {
  if (!abilities_.rdma) return std::make_unique<Unregistered>();
  return transport_->expose(memory, bytes, caching);
}

std::unique_ptr<RemoteMemory> Channel::import(Endpoint& owner, Address start, Bytes key) {
  if (!abilities_.rdma) return std::make_unique<RemoteMemory>(owner, start);
  return transport_->import(owner, start, key);
}

// Sending.

void Channel::send(Endpoint& to, Bytes header, Bytes payload) {
  transmit(*to.link_, Kind::message, header, payload);
}

bool Channel::backlogged(const Endpoint& to) const { return to.link_->backlogged(); }

void Channel::transmit(Link& link, Kind kind, Bytes header, Bytes payload, bool payload_stays) {
  const Header own{self_, link.next_to_send, kind};
  const std::array parts{bytes_of(own), header, payload};
  if (!link.unsent.empty() || !offer(*transport_, link.endpoint, parts)) [[unlikely]] {
    Link::Unsent unsent{.borrowed = payload_stays ? payload : Bytes{}};
    unsent.copied.reserve(sizeof own + header.size() + payload.size() - unsent.borrowed.size());
    for (const Bytes part : std::span{parts}.first(payload_stays ? 2 : 3)) {
      append(unsent.copied, part);
    }
    link.unsent.push_back(std::move(unsent));
    note_congestion(link);
  }
  ++link.next_to_send;
  messages_sent.add();
}

void Channel::note_congestion(Link& link) {
  backlog_entries.add();
  if (link.listed_as_congested) return;
  congested_.push_back(&link);
  link.listed_as_congested = true;
  any_congested_ = true;
  transport_->request_catch_up();
}

int Channel::retry_backlogs() {
  int events = 0;
  std::erase_if(congested_, [&](Link* link) {
    for (; !link->unsent.empty(); link->unsent.pop_front(), ++events) {
      const Link::Unsent& unsent = link->unsent.front();
      const std::array parts{Bytes{unsent.copied}, unsent.borrowed};
      if (!offer(*transport_, link->endpoint, parts)) break;
    }
    for (; !link->unposted.empty() && start(link->unposted.front()); ++events) {
      link->unposted.pop_front();
    }
    link->listed_as_congested = link->backlogged();
    return !link->listed_as_congested;
  });
  any_congested_.store(!congested_.empty(), std::memory_order_relaxed);
  return events;
}

// Transfers.

void Channel::post(const Transfer& transfer) {
  Link& link = *transfer.remote.memory().owner().link_;
  ++unfinished_;
  if (!abilities_.rdma) {
    emulated_transfers.add();
    emulate(link, transfer);
    return;
  }
  rdma_transfers.add();
  if (!link.unposted.empty() || !start(transfer)) [[unlikely]] {
    link.unposted.push_back(transfer);
    note_congestion(link);
  }
}

bool Channel::start(const Transfer& transfer) {
  Relay& relay = relays_.take();
  relay.channel = this;
  relay.owners = transfer.completion;
  Transfer relayed = transfer;
  relayed.completion = &relay;
  const Outcome outcome = transport_->post(relayed);
  if (outcome == Outcome::retry) {
    relays_.give(relay);
  } else if (outcome != Outcome::posted) {
    relay.status = outcome == Outcome::done ? Status::ok : Status::network_failed;
    postpone(relay);
  }
  return outcome != Outcome::retry;
}

void Channel::Relay::complete(Status outcome) try {
  Channel& home = *channel;
  status = outcome;
  const bool handled = home.try_at_once([&] {
    home.relays_.give(*this);
    home.finish(owners, outcome);
  });
  if (!handled) home.postpone(*this);
} catch (const std::exception& error) {
  stop_at_network(error);
}

void Channel::postpone(Relay& relay) {
  relay.next = completed_.load(std::memory_order_relaxed);
  while (!completed_.compare_exchange_weak(relay.next, &relay)) {
  }
  transport_->request_catch_up();
}

int Channel::complete_postponed() {
  if (completed_.load(std::memory_order_relaxed) == nullptr) return 0;
  int events = 0;
  for (Relay* next = completed_.exchange(nullptr); next != nullptr; ++events) {
    Relay& relay = *std::exchange(next, next->next);
    relays_.give(relay);
    finish(relay.owners, relay.status);
  }
  return events;
}

void Channel::finish(Completion* completion, Status status) {
  --unfinished_;
  if (completion != nullptr) completion->complete(status);
}

// Receiving.

/// Runs `work` if the owner is not in the middle of anything: its lock is free, or this very thread
/// holds it only to poll.
template <class Work>
bool Channel::try_at_once(Work&& work) {
  if (lock_.try_lock()) {
    const std::scoped_lock held{std::adopt_lock, lock_};
    work();
    return true;
  }
  const std::thread::id poller = polling_thread_.load(std::memory_order_relaxed);
  if (poller == std::thread::id{} || poller != std::this_thread::get_id()) return false;
  polling_thread_.store({}, std::memory_order_relaxed);
  work();
  polling_thread_.store(poller, std::memory_order_relaxed);
  return true;
}

void Channel::deliver(Bytes message) try {
  const bool handled = try_at_once([&] {
    receive_postponed();
    accept(message);
  });
  if (!handled) postpone(message);
} catch (const std::exception& error) {
  stop_at_network(error);
}

void Channel::postpone(Bytes message) {
  {
    const std::scoped_lock held{inbox_lock_};
    const std::size_t length = message.size();
    append(inbox_, bytes_of(length));
    append(inbox_, message);
    inbox_filled_ = true;
  }
  transport_->request_catch_up();
}

int Channel::receive_postponed() {
  if (!inbox_filled_.load(std::memory_order_relaxed) || !inbox_in_hand_.empty()) return 0;
  {
    const std::scoped_lock held{inbox_lock_};
    inbox_in_hand_.swap(inbox_);
    inbox_filled_.store(false, std::memory_order_relaxed);
  }
  int events = 0;
  for (Bytes rest = inbox_in_hand_; !rest.empty(); ++events) {
    const auto length = load<std::size_t>(rest.data());
    accept(rest.subspan(sizeof length, length));
    rest = rest.subspan(sizeof length + length);
  }
  inbox_in_hand_.clear();
  constexpr std::size_t most_kept = MiB;
  if (inbox_in_hand_.capacity() > most_kept) inbox_in_hand_.shrink_to_fit();
  return events;
}

void Channel::accept(Bytes message) {
  const auto header = load<Header>(message.data());
  Link& link = link_to(header.source);
  if (header.sequence != link.next_to_receive) [[unlikely]] {
    link.early.try_emplace(header.sequence, message.begin(), message.end());
    return;
  }
  dispatch(link, message);
  while (!link.early.empty()) [[unlikely]] {
    const auto next = link.early.extract(link.next_to_receive);
    if (next.empty()) break;
    dispatch(link, next.mapped());
  }
}

void Channel::dispatch(Link& link, Bytes message) {
  ++link.next_to_receive;
  const Kind kind = load<Header>(message.data()).kind;
  const Bytes body = message.subspan(sizeof(Header));
  if (kind == Kind::message) {
    receiver_.receive(link.endpoint, body);
  } else {
    perform(link, kind, body);
  }
}

// Progress.

bool Channel::has_postponed_work() const {
  return inbox_filled_ || completed_ != nullptr || any_congested_;
}

int Channel::do_postponed_work() {
  return receive_postponed() + complete_postponed() + retry_backlogs();
}

bool Channel::catch_up() {
  if (has_postponed_work()) try_at_once([this] { do_postponed_work(); });
  return has_postponed_work();
}

int Channel::progress() {
  int events = 0;
  if (needs_polling_) {
    polling_thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    events = transport_->poll();
    polling_thread_.store({}, std::memory_order_relaxed);
  }
  return has_postponed_work() ? events + do_postponed_work() : events;
}

void Channel::drive() {
  transport_->poll();
  complete_postponed();
  if (!congested_.empty()) retry_backlogs();
}

}  // namespace godwit::net
