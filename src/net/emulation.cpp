// Transfers for a network without RDMA: the peer's Channel performs them.
#include "godwit/core/copy.hpp"
#include "wire.hpp"

namespace godwit::net {

void Channel::emulate(Link& link, const Transfer& transfer) {
  const Address address = transfer.remote.address();
  if (transfer.kind == Transfer::Kind::put) {
    const Bytes data{static_cast<const std::byte*>(transfer.local), transfer.bytes};
    write(link, Kind::put, address, data, transfer.completion);
    return;
  }
  Order order{address, transfer.completion, address_of(transfer.local), transfer.operand,
              transfer.expected};
  Kind kind = transfer.kind == Transfer::Kind::fetch_add ? Kind::fetch_add : Kind::compare_swap;
  if (transfer.kind == Transfer::Kind::get) {
    kind = Kind::get;
    order.operand = transfer.bytes;
  }
  transmit(link, kind, bytes_of(order).first(Order::size(kind)), {});
}

void Channel::write(Link& link, Kind last, Address at, Bytes data, Completion* completion) {
  constexpr std::size_t order_bytes = Order::size(Kind::write);
  const std::size_t room = largest_message(link.endpoint) - order_bytes;
  // The source outlives the transfer, so a long one need not be copied while it waits.
  const bool is_long = data.size() > room;
  if (is_long && link.unsent.empty() && transport_->place(link.endpoint, at, data)) data = {};
  Order order{at, completion};
  const Bytes header = bytes_of(order).first(order_bytes);
  for (; data.size() > room; data = data.subspan(room), order.address += room) {
    transmit(link, Kind::write, header, data.first(room), is_long);
  }
  transmit(link, last, header, data, is_long);
}

void Channel::perform(Link& link, Kind kind, Bytes body) {
  Order order{};
  if (kind < Kind::get) {
    constexpr std::size_t order_bytes = Order::size(Kind::write);
    std::memcpy(&order, body.data(), order_bytes);
    // The payload may be a flag, for which another core waits before it reads earlier ones.
    order_stores();
    copy_bytes(pointer_to(order.address), body.data() + order_bytes, body.size() - order_bytes);
    if (kind == Kind::put) write(link, Kind::finish, 0, {}, order.completion);
    if (kind == Kind::finish) finish(order.completion, Status::ok);
    return;
  }
  std::memcpy(&order, body.data(), Order::size(kind));
  if (kind == Kind::get) {
    write(link, Kind::finish, order.reply_to, {pointer_to(order.address), order.operand},
          order.completion);
    return;
  }
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(order.address)};
  std::uint64_t old = order.expected;
  if (kind == Kind::fetch_add) {
    old = word.fetch_add(order.operand);
  } else {
    word.compare_exchange_strong(old, order.operand);
  }
  write(link, Kind::finish, order.reply_to, order.reply_to == 0 ? Bytes{} : bytes_of(old),
        order.completion);
}

}  // namespace godwit::net
