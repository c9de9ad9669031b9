// Hands out ranges of numbers, best fit first. Its records are kept apart from the memory that the
// numbers stand for, so neither a peer nor a forked child can disturb them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

namespace godwit {

class ExtentAllocator {
 public:
  /// Makes a range available. It merges with ranges that it touches.
  void add(std::uint64_t start, std::uint64_t size);
  /// `alignment` is a power of two.
  [[nodiscard]] std::optional<std::uint64_t> allocate(std::uint64_t size, std::uint64_t alignment);
  /// Returns the size of what was allocated at `start`; 0 if nothing was.
  std::uint64_t free(std::uint64_t start);

  /// Start to size.
  [[nodiscard]] const std::map<std::uint64_t, std::uint64_t>& free_ranges() const { return free_; }

 private:
  using Range = std::map<std::uint64_t, std::uint64_t>::iterator;
  void insert(std::uint64_t start, std::uint64_t size);
  void erase(Range range);

  std::map<std::uint64_t, std::uint64_t> free_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> by_size_;
  std::unordered_map<std::uint64_t, std::uint64_t> allocated_;
};

}  // namespace godwit
