#include "link.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "transports.hpp"

namespace godwit::pml {
namespace {

// The reader empties one piece while the writer fills the next. Scattered bytes take longer to
// copy, so smaller pieces pay for their headers.
constexpr std::size_t dense_piece = 8 * KiB;
constexpr std::size_t scattered_piece = 2 * KiB;

/// The next bytes of a payload, side by side. Valid until the next call.
Bytes contiguous(Cursor& payload, std::size_t bytes) {
  if (bytes == 0) return {};
  const Run first = payload.take(bytes);
  if (first.count == 1 && first.length == bytes) return {pointer_to(first.address), bytes};
  static auto& packed = *new std::vector<std::byte>;  // Under the transport's lock.
  packed.resize(std::max(packed.size(), bytes));
  gather({&first, 1}, packed.data());
  pack(payload, packed.data() + first.bytes(), bytes - first.bytes());
  return {packed.data(), bytes};
}

}  // namespace

void Link::open(shm::Neighbour& neighbour) {
  ring_ = shm::RingWriter{neighbour.connect(shm::Lane::messages)};
  neighbour_ = &neighbour;
  const shm::Ring& ring = ring_.ring();
  largest_piece_ = ring.capacity / 8;
  // A message that does not fit the ring would wait for its receiver all the same.
  eager_limit_ = std::min(settings.shm_eager_limit.value(), ring.capacity / 2);
  whole_limit_ = std::min({dense_piece, largest_piece_, eager_limit_});
}

void Link::open(net::Channel& channel, ProcessId process) {
  endpoint_ = &channel.endpoint(process);
  channel_ = &channel;
  largest_piece_ = channel.largest_message(*endpoint_) - padded_header;
  eager_limit_ =
      (channel.abilities().rdma ? settings.rdma_eager_limit : settings.network_eager_limit).value();
  whole_limit_ = std::min(largest_piece_, eager_limit_);
}

void Link::leave_network() {
  endpoint_ = nullptr;
  channel_ = nullptr;
}

std::size_t Link::piece_of(std::size_t message_bytes, bool dense) const {
  if (neighbour_ == nullptr) return largest_piece_;
  const std::size_t piece =
      dense ? std::max(std::bit_floor(message_bytes / 16), dense_piece)
            : std::clamp(std::bit_floor(message_bytes / 4), scattered_piece, dense_piece);
  return std::min(piece, largest_piece_);
}

bool Link::write(Bytes head, Cursor& payload, std::size_t bytes) {
  const std::size_t offset = payload_offset(head.size(), bytes);
  if (neighbour_ == nullptr) {
    if (channel_->backlogged(*endpoint_)) return false;
    std::array<std::byte, padded_header> padded{};
    std::ranges::copy(head, padded.begin());
    channel_->send(*endpoint_, {padded.data(), offset}, contiguous(payload, bytes));
    return true;
  }
  std::byte* record = ring_.reserve(offset + bytes);
  if (record == nullptr) return false;
  put_payload(payload, record + offset, bytes);
  std::memcpy(record, head.data(), head.size());
  ring_.publish(offset + bytes);
  return true;
}

bool Link::write(Bytes head, Bytes tail) {
  if (neighbour_ == nullptr) {
    // Such records are few and short, so the channel may queue them.
    channel_->send(*endpoint_, head, tail);
    return true;
  }
  Cursor rest{Run{address_of(tail.data()), tail.size()}};
  return write(head, rest, tail.size());
}

void Link::count_message() const {
  counters.messages.add();
  (neighbour_ != nullptr ? counters.shm : counters.btl).add();
}

}  // namespace godwit::pml
