#include "front.hpp"

#include <algorithm>
#include <bit>

namespace godwit::shm {
namespace {

/// A rank's rings of one lane take about 2 MiB together when all of its neighbours talk to it.
std::size_t ring_capacity() {
  return std::clamp(std::bit_floor(2 * MiB / mca::ranks_on_node()), 32 * KiB,
                    Ring::largest_capacity);
}

std::size_t list_size() {
  return round_up((mca::ranks_on_node() + 1) * sizeof(std::uint32_t), line_pair);
}

constexpr std::size_t first_list = round_up(sizeof(Front), line_pair);

}  // namespace

std::size_t Front::header_size() { return first_list + lane_count * list_size(); }

std::size_t Front::ring_size() { return sizeof(RingControl) + ring_capacity(); }

std::size_t Front::ring_offset(Lane lane, std::size_t writer_place) {
  const std::size_t index = static_cast<std::size_t>(lane) * mca::ranks_on_node() + writer_place;
  return header_size() + index * ring_size();
}

std::size_t Front::size() {
  return round_up(header_size() + lane_count * mca::ranks_on_node() * ring_size(), page_size());
}

std::atomic<std::uint32_t>* Front::writers(Lane lane) {
  const std::size_t offset = first_list + static_cast<std::size_t>(lane) * list_size();
  return reinterpret_cast<std::atomic<std::uint32_t>*>(reinterpret_cast<std::byte*>(this) + offset);
}

Ring Front::ring(Lane lane, std::size_t writer_place) {
  std::byte* start = reinterpret_cast<std::byte*>(this) + ring_offset(lane, writer_place);
  return {reinterpret_cast<RingControl*>(start), start + sizeof(RingControl), ring_capacity()};
}

Inbox::Inbox(Lane lane) : lane_{lane}, next_{own_front().writers(lane)} {}

Ring Inbox::accept() {
  return own_front().ring(lane_, (next_++)->load(std::memory_order_acquire) - 1);
}

}  // namespace godwit::shm
