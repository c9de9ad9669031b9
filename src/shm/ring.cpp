#include "godwit/shm/ring.hpp"

#include <algorithm>

namespace godwit::shm {

RingWriter::RingWriter(const Ring& ring)
    : ring_{ring}, holds_payload_(ring.capacity / cache_line) {}

bool RingWriter::make_room(std::size_t bytes) {
  const std::size_t footprint = Ring::footprint(bytes);
  if (ring_.offset(position_) + footprint >= ring_.capacity) publish(0, true);

  // Stamps repeat after 2^31 lines, so well before that every old header counts as payload.
  if (const std::uint64_t era = position_ / cache_line >> 30; era != era_) {
    era_ = era;
    std::ranges::fill(holds_payload_, 1);
  }
  const std::uint64_t released = ring_.control->released.load(std::memory_order_acquire);
  limit_ = std::min(ring_.next_lap(position_), released + ring_.capacity);
  // One line stays spare, for the header that the reader looks at next.
  return position_ + footprint < limit_;
}

void RingWriter::prepare_lines(std::size_t first, std::size_t count, bool rewind) {
  std::fill_n(&holds_payload_[first + 1], count - 1, 1);
  if (rewind || holds_payload_[first + count] == 0) return;
  holds_payload_[first + count] = 0;
  ring_.header(position_ + count * cache_line).store(0, std::memory_order_relaxed);
}

}  // namespace godwit::shm
