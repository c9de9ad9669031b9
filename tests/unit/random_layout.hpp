// A random layout with nested loops, and beside it the plain list of its bytes' offsets.
#pragma once

#include <random>
#include <vector>

#include "godwit/core/layout.hpp"

namespace godwit {

class RandomLayout {
 public:
  /// Its size is a multiple of `multiple`, though its blocks need not be.
  explicit RandomLayout(std::mt19937& random, std::size_t multiple = 1) : random_{random} {
    const std::size_t extent = add_steps(0, 0);
    const std::size_t count = multiple * (1 + random() % 3);
    repeat(0, count, extent);
    layout = {.bytes = offsets.size(),
              .low = static_cast<std::ptrdiff_t>(*std::ranges::min_element(offsets)),
              .high = static_cast<std::ptrdiff_t>(*std::ranges::max_element(offsets) + 1),
              .steps = steps_.data(),
              .step_count = steps_.size(),
              .count = count,
              .extent = static_cast<std::ptrdiff_t>(extent),
              .unit_sizes = unit_sizes.data()};
  }

  Layout layout;
  std::vector<std::size_t> offsets;

 private:
  static constexpr std::array<std::size_t, 3> unit_sizes{0, 0, 1};

  /// Returns the offset after the last byte.
  std::size_t add_steps(std::size_t offset, int depth) {
    for (std::size_t steps = 1 + random_() % 3; steps > 0; --steps) {
      offset = depth < 2 && random_() % 3 == 0 ? add_loop(offset, depth) : add_blocks(offset);
    }
    return offset;
  }

  std::size_t add_blocks(std::size_t offset) {
    const std::size_t length = 1 + random_() % (random_() % 8 == 0 ? 300 : 20);
    const auto count = static_cast<std::uint32_t>(1 + random_() % 4);
    const auto gap = static_cast<std::ptrdiff_t>(length + random_() % 9);
    const bool backwards = random_() % 4 == 0;
    const auto first = static_cast<std::ptrdiff_t>(offset + (backwards ? (count - 1) * gap : 0));
    const std::ptrdiff_t stride = backwards ? -gap : gap;
    steps_.push_back(
        {.unit = 2, .count = count, .units = length, .stride = stride, .offset = first});
    for (std::size_t byte = 0; byte < count * length; ++byte) {
      offsets.push_back(first + byte / length * stride + byte % length);
    }
    return offset + count * gap;
  }

  std::size_t add_loop(std::size_t offset, int depth) {
    const std::size_t start = steps_.size();
    const std::size_t first_byte = offsets.size();
    const auto repeats = static_cast<std::uint32_t>(1 + random_() % 3);
    steps_.push_back({.unit = Step::loop_start, .repeats = repeats});
    const std::size_t extent = add_steps(offset, depth + 1) - offset;
    steps_[start].offset = static_cast<std::ptrdiff_t>(extent);
    steps_[start].count = static_cast<std::uint32_t>(steps_.size() - start);
    steps_.push_back({.unit = Step::loop_end, .count = steps_[start].count});
    repeat(first_byte, repeats, extent);
    return offset + repeats * extent;
  }

  void repeat(std::size_t first_byte, std::size_t times, std::size_t extent) {
    const std::size_t bytes = offsets.size() - first_byte;
    for (std::size_t i = 0; i < bytes * (times - 1); ++i)
      offsets.push_back(offsets[first_byte + i] + extent);
  }

  std::mt19937& random_;
  std::vector<Step> steps_;
};

}  // namespace godwit
