// Which addresses belong to a window: above all, a dynamic window's regions.
#include "window.hpp"

namespace godwit::rma {
namespace {

/// The entry of `regions` that holds `address`, or null. Its values have a size.
template <class Regions>
auto* holder_of(Regions& regions, Address address) {
  const auto next = regions.upper_bound(address);
  auto* last = next == regions.begin() ? nullptr : &*std::prev(next);
  return last != nullptr && address - last->first < last->second.size ? last : nullptr;
}

/// `end_at(address)` gives the end of the region that holds the address, or 0. Regions may adjoin,
/// and a datatype may step over the gaps between them.
template <class EndAt>
bool all_in_regions(const Operation& operation, EndAt end_at) {
  auto covered = [&end_at](Address low, Address high) {
    if (high < low) return false;
    while (low < high) {
      low = end_at(low);
      if (low == 0) return false;
    }
    return true;
  };
  if (covered(operation.target.low(), operation.target.high())) return true;
  Cursor cursor = operation.target.cursor();
  for (std::size_t left = operation.bytes; left > 0;) {
    const Run run = cursor.take(left);
    left -= run.bytes();
    if (covered(run.low(), run.high())) continue;
    for (std::size_t index = 0; index < run.count; ++index) {
      if (!covered(run.block(index), run.block(index) + run.length)) return false;
    }
  }
  return true;
}

}  // namespace

Status Window::attach(std::span<std::byte> memory) {
  if (!dynamic()) return Status::wrong_flavor;
  const std::scoped_lock lock{engine_.mutex};
  const Address start = address_of(memory.data());
  const Address end = start + memory.size();
  if (end < start || memory.size() > PTRDIFF_MAX) return Status::bad_argument;
  if (memory.empty()) {
    empty_regions_.insert(start);
    return Status::ok;
  }
  const auto next = own_regions_.lower_bound(start);
  if (holder_of(own_regions_, start) != nullptr ||
      (next != own_regions_.end() && next->first < end)) {
    return Status::cannot_attach;
  }
  OwnRegion region{memory.size()};
  if (plan_.distant) {
    // Small regions share pages, and through the cache their registrations too.
    const auto caching = memory.size() < 64 * KiB ? net::Caching::on : net::Caching::off;
    region.registration = engine_.channel()->expose(memory.data(), memory.size(), caching);
    if (region.registration == nullptr) return Status::cannot_attach;
  }
  const auto added = own_regions_.emplace_hint(next, start, std::move(region));
  try {
    publish_memory(keys::region(id(), start), {start, memory.size()},
                   added->second.registration.get());
  } catch (...) {
    own_regions_.erase(added);
    throw;
  }
  return Status::ok;
}

Status Window::detach(const void* start) {
  if (!dynamic()) return Status::wrong_flavor;
  const std::scoped_lock lock{engine_.mutex};
  if (const auto empty = empty_regions_.find(address_of(start)); empty != empty_regions_.end()) {
    empty_regions_.erase(empty);
    return Status::ok;
  }
  const auto region = own_regions_.find(address_of(start));
  if (region == own_regions_.end()) return Status::bad_argument;
  engine_.directory().erase(keys::region(id(), region->first));
  // After the erasure, so that whoever sees the new count cannot find the region again.
  own_detaches_->fetch_add(1, std::memory_order_release);
  own_regions_.erase(region);
  return Status::ok;
}

bool Window::has_attached(const Operation& operation) const {
  return all_in_regions(operation, [this](Address address) -> Address {
    const auto* region = holder_of(own_regions_, address);
    return region != nullptr ? region->first + region->second.size : 0;
  });
}

bool Window::covers(Target& target, const Operation& operation) {
  return all_in_regions(operation, [&](Address address) -> Address {
    const Span* span = span_at(target, address);
    return span != nullptr ? span->start + span->size : 0;
  });
}

const Span* Window::span_at(Target& target, Address address) {
  if (!dynamic()) return target.span.holds(address, 1) ? &target.span : nullptr;
  if (auto* known = holder_of(target.regions->spans, address)) return &known->second;
  return look_up_region(target, address);
}

const Span* Window::look_up_region(Target& target, Address address) {
  std::optional<net::DirectoryEntry> entry;
  // Another thread may have learnt of a detach meanwhile, and this region may be the one.
  for (std::uint64_t seen = UINT64_MAX; seen != target.detaches_seen;) {
    seen = target.detaches_seen;
    entry = engine_.search(target.process, keys::region(id(), address));
  }
  if (!entry || entry->key < keys::region(id(), 0)) return nullptr;
  const auto card = load<MemoryCard>(entry->value.data());
  if (address - card.start >= card.size) return nullptr;
  // Whatever it overlaps has been detached.
  auto& spans = target.regions->spans;
  const auto* before = holder_of(spans, card.start);
  spans.erase(spans.lower_bound(before != nullptr ? before->first : card.start),
              spans.lower_bound(card.start + card.size));
  return &spans.emplace(card.start, make_span(target, entry->value)).first->second;
}

void Window::refresh_regions(Target& target) {
  if (!dynamic()) return;
  KnownRegions& regions = *target.regions;
  std::uint64_t detaches = target.detaches->load(std::memory_order_acquire);
  if (regions.remote_detaches) {
    engine_.transfer(
        {net::Transfer::Kind::get, *regions.remote_detaches, &detaches, sizeof detaches});
  }
  if (!target.dirty) regions.forgotten.clear();
  if (detaches == target.detaches_seen) return;
  regions.spans.clear();
  std::ranges::move(target.imports, std::back_inserter(regions.forgotten));
  target.imports.clear();
  target.detaches_seen = detaches;
}

}  // namespace godwit::rma
