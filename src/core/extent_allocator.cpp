#include "godwit/core/extent_allocator.hpp"

#include "godwit/core/memory.hpp"

namespace godwit {

void ExtentAllocator::insert(std::uint64_t start, std::uint64_t size) {
  if (size == 0) return;
  free_.emplace(start, size);
  by_size_.emplace(size, start);
}

void ExtentAllocator::erase(Range range) {
  by_size_.erase({range->second, range->first});
  free_.erase(range);
}

void ExtentAllocator::add(std::uint64_t start, std::uint64_t size) {
  const auto after = free_.lower_bound(start);
  if (after != free_.begin()) {
    if (const auto before = std::prev(after); before->first + before->second == start) {
      start = before->first;
      size += before->second;
      erase(before);
    }
  }
  if (after != free_.end() && after->first == start + size) {
    size += after->second;
    erase(after);
  }
  insert(start, size);
}

std::optional<std::uint64_t> ExtentAllocator::allocate(std::uint64_t size,
                                                       std::uint64_t alignment) {
  auto fits = [&](auto range) {
    return range != by_size_.end() &&
           round_up(range->second, alignment) + size <= range->second + range->first;
  };
  // Searching all ranges for one that happens to be aligned would take linear time.
  auto best = by_size_.lower_bound({size, 0});
  if (!fits(best)) best = by_size_.lower_bound({size + alignment - 1, 0});
  if (!fits(best)) return {};

  const auto [room, first] = *best;
  const std::uint64_t start = round_up(first, alignment);
  allocated_.emplace(start, size);
  erase(free_.find(first));
  insert(first, start - first);
  insert(start + size, first + room - start - size);
  return start;
}

std::uint64_t ExtentAllocator::free(std::uint64_t start) {
  const auto entry = allocated_.extract(start);
  if (entry.empty()) return 0;
  add(start, entry.mapped());
  return entry.mapped();
}

}  // namespace godwit
