#include "ledger.hpp"

#include <algorithm>
#include <bit>

namespace godwit::part {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t lanes = sizeof(std::uint64_t);
constexpr std::uint64_t every_lane = 0x0101010101010101;
constexpr Flag top_bit = 0x80;
constexpr std::uint64_t top_bits = top_bit * every_lane;

std::uint64_t load_flags(const Flag* flags) {
  auto* first = const_cast<Flag*>(flags);
#if defined(__SANITIZE_THREAD__)
  // ThreadSanitizer pairs an acquire only with a release at the very same address.
  for (std::size_t i = 1; i < lanes; ++i) {
    (void)std::atomic_ref{first[i]}.load(std::memory_order_acquire);
  }
#endif
  return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(first)}.load(std::memory_order_acquire);
}

/// The top bit of each byte tells whether that one of eight flags differs from `round`.
std::uint64_t unready_lanes(const Flag* flags, Flag round) {
  const std::uint64_t difference = load_flags(flags) ^ (round * every_lane);
  return (((difference & ~top_bits) + ~top_bits) | difference) & top_bits;
}

/// The first position from `from` on whose top bit `lanes_at` sets; `count` if there is none.
template <class Lanes>
std::size_t find_lane(std::size_t from, std::size_t count, Lanes lanes_at) {
  std::uint64_t wanted = top_bits << (from % lanes * 8);
  for (std::size_t word = from - from % lanes; word < count; word += lanes, wanted = top_bits) {
    if (const std::uint64_t found = lanes_at(word) & wanted; found != 0) {
      return std::min(count, word + std::countr_zero(found) / 8);
    }
  }
  return count;
}

}  // namespace

std::size_t first_unready(const Flag* flags, Flag round, std::size_t from, std::size_t count) {
  return find_lane(from, count,
                   [=](std::size_t word) { return unready_lanes(flags + word, round); });
}

Ledger::Ledger(std::size_t partitions) : partitions_{partitions}, taken_(flag_bytes(partitions)) {}

void Ledger::begin(Flag round) {
  round_ = round;
  missing_ = partitions_;
  prefix_ = 0;
  std::ranges::fill(taken_, 0);
}

Range Ledger::next(const Flag* flags, std::size_t from) const {
  auto unavailable = [&](std::size_t word) {
    return unready_lanes(flags + word, round_) | load<std::uint64_t>(&taken_[word]);
  };
  const std::size_t first = find_lane(std::max(from, prefix_), partitions_,
                                      [&](std::size_t word) { return ~unavailable(word); });
  if (first == partitions_) return {};
  return {first, find_lane(first + 1, partitions_, unavailable) - first};
}

void Ledger::take(Range range) {
  missing_ -= range.count;
  if (missing_ == 0) {
    prefix_ = partitions_;
    return;
  }
  std::fill_n(&taken_[range.first], range.count, top_bit);
  if (range.first != prefix_) return;
  prefix_ = find_lane(range.end(), partitions_,
                      [&](std::size_t word) { return ~load<std::uint64_t>(&taken_[word]); });
}

void Arrivals::begin() { std::ranges::fill(arrived_, 0); }

/// With S partitions at the sender and R here, the buffer counts as S * R units: R in each of the
/// sender's and S in each of ours. That holds for every size, an empty buffer included.
void Arrivals::add(Range range, std::size_t sender_partitions) {
  if (sender_partitions == arrived_.size()) {
    std::fill_n(&arrived_[range.first], range.count, 1);
    return;
  }
  const std::uint64_t whole = sender_partitions;
  const std::uint64_t low = range.first * arrived_.size();
  const std::uint64_t high = range.end() * arrived_.size();
  std::size_t first = low / whole;
  const std::size_t last = high / whole;
  if (first == last) return fill_partly(first, high - low, whole);
  if (low % whole != 0) fill_partly(first++, whole - low % whole, whole);
  if (high % whole != 0) fill_partly(last, high % whole, whole);
  std::fill_n(arrived_.data() + first, last - first, 1);
}

void Arrivals::fill_partly(std::size_t partition, std::uint64_t units,
                           std::uint64_t units_in_whole) {
  filled_.resize(arrived_.size());
  filled_[partition] += units;
  if (filled_[partition] != units_in_whole) return;
  filled_[partition] = 0;
  arrived_[partition] = 1;
}

}  // namespace godwit::part
