// Large messages. The sender offers its buffer, and the receiver chooses how the bytes travel.
#include "godwit/mca/message.hpp"
#include "godwit/shm/shared_copy.hpp"
#include "native.hpp"
#include "transports.hpp"

namespace godwit::pml {
namespace {

using shm::SharedCopy;

/// A system call costs as much as copying 20 KiB, so shorter pieces are not worth sharing.
constexpr std::size_t least_piece = 32 * KiB;

/// Null if the buffer's bytes are scattered.
std::byte* start_of(const Call& call) {
  const Layout layout = layout_of(*call.type, call.count);
  return layout.contiguous() ? pointer_to(address_of(call.buffer) + layout.low) : nullptr;
}

Place place_of(const std::byte* start, std::size_t bytes) {
  return {address_of(start), shm::heap().ref_of(start, bytes)};
}

/// A neighbour's buffer, reached by loads and stores if it is shareable, or else by the kernel.
class FarBuffer {
 public:
  FarBuffer(shm::Neighbour& owner, const Place& place)
      : owner_{owner},
        address_{place.address},
        mapped_{place.shared == shm::HeapRef::none ? nullptr : owner.map(place.shared)} {}

  [[nodiscard]] bool within_reach() const { return mapped_ != nullptr || owner_.copies_directly(); }

  void read(std::byte* near, std::size_t offset, std::size_t bytes) const {
    if (mapped_ != nullptr) {
      std::memcpy(near + offset, mapped_ + offset, bytes);
    } else if (!owner_.read(near + offset, address_ + offset, bytes)) {
      fail();
    }
  }
  void write(const std::byte* near, std::size_t offset, std::size_t bytes) const {
    if (mapped_ != nullptr) {
      std::memcpy(mapped_ + offset, near + offset, bytes);
    } else if (!owner_.write(address_ + offset, near + offset, bytes)) {
      fail();
    }
  }

 private:
  [[noreturn]] void fail() const {
    mca::fatal(text("cannot copy a message to or from ", mca::describe(owner_.process()),
                    ". That rank has ended, or has freed a buffer that was still in use"));
  }

  shm::Neighbour& owner_;
  Address address_;
  std::byte* mapped_;
};

/// The same in both directions, so that a buffer that goes back and forth stays in two caches.
SharedCopy::End own_end(const Peer& peer) {
  return mca::self() < peer.process ? SharedCopy::End::front : SharedCopy::End::back;
}

SharedCopy& copy_at(std::byte* meeting) {
  return *std::launder(reinterpret_cast<SharedCopy*>(meeting));
}

}  // namespace

std::byte* Native::take_meeting() {
  static_assert(sizeof(SharedCopy) <= line_pair);
  if (idle_meetings_.empty()) return shm::heap().allocate_state(line_pair);
  std::byte* meeting = idle_meetings_.back();
  idle_meetings_.pop_back();
  return meeting;
}

bool Native::try_spill(Flow& flow) {
  // Open MPI never lets a send of a page or less wait. Larger ones must not fill this rank instead.
  constexpr std::size_t most_spilled = 256 * MiB;
  if (flow.left > 4 * KiB && spilled_bytes_ + flow.left > most_spilled) return false;
  flow.spilled.reset(new (std::nothrow) std::byte[flow.left]);
  if (flow.spilled == nullptr) return false;
  flow.start = flow.spilled.get();
  pack(flow.cursor, flow.start, flow.left);
  flow.walk(flow.start, flow.left);
  spilled_bytes_ += flow.left;
  counters.spilled.add();
  return true;
}

void Native::prepare_offer(Flow& flow) {
  const Link& link = flow.peer->link;
  // A program may count on such a send to return, as it would if the receiver had room.
  const bool would_return = flow.left <= link.eager_limit() && flow.head.sender == 0;
  if (!would_return || !try_spill(flow)) flow.start = start_of(flow.op->call);
  flow.head.header.kind = Kind::offer;
  flow.head.sender = flow.token();
  if (flow.start == nullptr) return;
  if (link.neighbour() == nullptr) {
    // Registered memory is too scarce for a flood of spilled messages.
    if (flow.spilled == nullptr)
      flow.exposure = channel_->expose(flow.start, flow.left, net::Caching::on);
    if (flow.exposure == nullptr) flow.start = nullptr;
    if (flow.exposure != nullptr && channel_->abilities().rdma) counters.rdma.add();
  } else if (flow.spilled == nullptr && flow.left > least_piece && !mca::oversubscribed() &&
             flow.peer->process != mca::self()) {
    flow.meeting = take_meeting();
  }
}

bool Native::write_offer(Flow& flow) {
  if (flow.head.header.kind != Kind::offer) prepare_offer(flow);
  Link& link = flow.peer->link;
  Offer offer{flow.head, {address_of(flow.start)}, shm::HeapRef::none, flow.op->awaited};
  if (link.neighbour() != nullptr) {
    offer.source = place_of(flow.start, flow.left);
    offer.meeting = shm::heap().ref_of(flow.meeting);
  }
  if (!link.write(bytes_of(offer), flow.exposure == nullptr ? Bytes{} : flow.exposure->key())) {
    return false;
  }
  if (flow.spilled != nullptr) finished_.push(*std::exchange(flow.op, nullptr));
  return true;
}

[[gnu::noinline]] void Native::accept_offer(Op& op, Peer& peer, Bytes record) {
  const auto offer = load<Offer>(record.data());
  Flow& flow = open_flow(peer, &op);
  flow.left = settle(op.req_status, op.call, offer.head.header.envelope, offer.head.bytes);
  flow.counterpart = offer.head.sender;
  if (flow.left == 0) return end_fetch(flow);
  flow.start = start_of(op.call);
  if (flow.start != nullptr && offer.source.address != 0) {
    if (link_to(peer).neighbour() == nullptr) {
      return fetch_from_network(flow, offer, record.subspan(sizeof offer));
    }
    if (fetch_from_neighbour(flow, offer)) return;
  }
  notify(peer, Reply{.kind = Kind::pull,
                     .sender = flow.counterpart,
                     .receiver = flow.token(),
                     .bytes = flow.left});
}

bool Native::fetch_from_neighbour(Flow& flow, const Offer& offer) {
  shm::Neighbour& sender = *flow.peer->link.neighbour();
  const FarBuffer source{sender, offer.source};
  if (!source.within_reach()) return false;
  std::byte* meeting = offer.meeting == shm::HeapRef::none ? nullptr : sender.map(offer.meeting);
  if (meeting == nullptr) {
    source.read(flow.start, 0, flow.left);
    end_fetch(flow);
    return true;
  }
  if (offer.sender_waits && offer.source.shared == shm::HeapRef::none) {
    flow.way = flow.peer->chooser.choose();
    flow.timed_since = mca::now();
    if (flow.way == LargeWay::ring) return false;
  }
  // It lies with the sender, who hears `help` before `taken` and so knows when both are done.
  auto& copy = *new (meeting) SharedCopy{flow.left, least_piece};
  notify(*flow.peer, Reply{.kind = Kind::help,
                           .sender = flow.counterpart,
                           .target = place_of(flow.start, flow.left)});
  copy.work(own_end(*flow.peer),
            [&](std::size_t offset, std::size_t bytes) { source.read(flow.start, offset, bytes); });
  if (copy.complete()) {
    end_fetch(flow);
  } else {
    copying_.push_back({&flow, &copy});
  }
  return true;
}

void Native::help(Flow& flow, const Reply& reply) {
  const FarBuffer target{*flow.peer->link.neighbour(), reply.target};
  if (!target.within_reach()) return;
  copy_at(flow.meeting).work(own_end(*flow.peer), [&](std::size_t offset, std::size_t bytes) {
    target.write(flow.start, offset, bytes);
  });
}

int Native::end_shared_copies() {
  return static_cast<int>(std::erase_if(copying_, [this](const Copying& each) {
    if (!each.copy->complete()) return false;
    end_fetch(*each.flow);
    return true;
  }));
}

void Native::fetch_from_network(Flow& flow, const Offer& offer, Bytes key) {
  if (channel_->abilities().rdma) counters.rdma.add();
  flow.source = channel_->import(*flow.peer->link.endpoint(), offer.source.address, key);
  channel_->post({net::Transfer::Kind::get, flow.source->at(0), flow.start, flow.left, &flow});
}

void Flow::complete(Status status) {
  if (status != Status::ok) op->req_status.MPI_ERROR = error_class(status);
  transport->end_fetch(*this);
}

void Native::end_fetch(Flow& flow) {
  notify(*flow.peer, Reply{.kind = Kind::taken, .sender = flow.counterpart});
  close_flow(flow);
}

}  // namespace godwit::pml
