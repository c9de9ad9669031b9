#include "matcher.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace godwit::pml {
namespace {

constexpr Pattern any_source = 1;
constexpr Pattern any_tag = 2;
constexpr std::size_t fewest_slots = 16;

Pattern pattern_of(Envelope wanted) {
  return (wanted.source == any ? any_source : 0) | (wanted.tag == any ? any_tag : 0);
}

Envelope widen(Envelope message, Pattern pattern) {
  return {(pattern & any_source) != 0 ? any : message.source,
          (pattern & any_tag) != 0 ? any : message.tag};
}

bool can_match(Pattern pattern, Envelope message) {
  return (pattern & any_tag) == 0 || message.tag >= 0;
}

}  // namespace

template <class Item>
void Matcher::List<Item>::append(Item& item, std::size_t which) {
  item.neighbours[which] = {newest, nullptr};
  (newest == nullptr ? oldest : newest->neighbours[which].newer) = &item;
  newest = &item;
}

template <class Item>
void Matcher::List<Item>::erase(Item& item, std::size_t which) {
  const auto [older, newer] = item.neighbours[which];
  (older == nullptr ? oldest : older->neighbours[which].newer) = newer;
  (newer == nullptr ? newest : newer->neighbours[which].older) = older;
}

Matcher::Matcher() : slots_(fewest_slots), mask_{fewest_slots - 1} {}

inline Matcher::Slot& Matcher::find(Envelope key) {
  const auto bits = std::bit_cast<std::uint64_t>(key);
  // Folded first, since a product's low bits do not depend on its factors' high ones.
  const std::uint64_t hash = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15U >> 32;
  for (std::size_t place = hash;; ++place) {
    Slot& slot = slots_[place & mask_];
    if (std::bit_cast<std::uint64_t>(slot.key) == bits || slot.key == vacant) return slot;
  }
}

inline Matcher::Slot& Matcher::claim(Envelope key) {
  Slot* slot = &find(key);
  if (slot->key == vacant) [[unlikely]] {
    if (claimed_ > mask_ / 2) {
      rebuild();
      slot = &find(key);
    }
    slot->key = key;
    ++claimed_;
  }
  return *slot;
}

[[gnu::noinline]] void Matcher::rebuild() {
  const auto in_use = [](const Slot& slot) {
    return slot.receives.oldest != nullptr || slot.messages.oldest != nullptr;
  };
  const auto used = static_cast<std::size_t>(std::ranges::count_if(slots_, in_use));
  // It shrinks by halves, so that a burst that comes again finds room.
  const std::size_t size = std::bit_ceil(std::max({fewest_slots, 3 * used, slots_.size() / 2}));
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(size));
  mask_ = size - 1;
  claimed_ = used;
  for (const Slot& slot : old) {
    if (in_use(slot)) find(slot.key) = slot;
  }
}

void Matcher::add(Posted& receive) {
  claim(receive.envelope).receives.append(receive, 0);
  receive.sequence = ++sequence_;
  ++receives_;
  ++receives_by_pattern_[pattern_of(receive.envelope)];
}

inline void Matcher::erase(Slot& slot, Posted& receive) {
  slot.receives.erase(receive, 0);
  receive.sequence = 0;
  --receives_;
  --receives_by_pattern_[pattern_of(receive.envelope)];
}

bool Matcher::remove(Posted& receive) {
  if (receive.sequence == 0) return false;
  erase(find(receive.envelope), receive);
  return true;
}

[[gnu::noinline]] Matcher::Slot& Matcher::oldest_with_wildcards(Envelope message,
                                                                Slot& exact_slot) {
  Slot* best = &exact_slot;
  for (Pattern pattern = exact + 1; pattern < pattern_count; ++pattern) {
    if (receives_by_pattern_[pattern] == 0 || !can_match(pattern, message)) continue;
    Slot& slot = find(widen(message, pattern));
    const Posted* rival = slot.receives.oldest;
    const Posted* leader = best->receives.oldest;
    if (rival != nullptr && (leader == nullptr || rival->sequence < leader->sequence)) best = &slot;
  }
  return *best;
}

Posted* Matcher::take_receive(Envelope message) {
  Slot* slot = &find(message);
  if (receives_ != receives_by_pattern_[exact]) slot = &oldest_with_wildcards(message, *slot);
  Posted* receive = slot->receives.oldest;
  if (receive != nullptr) erase(*slot, *receive);
  return receive;
}

bool Matcher::lists(Pattern pattern, Envelope message) const {
  return (indexed_ >> pattern & 1) != 0 && can_match(pattern, message);
}

void Matcher::add(Unexpected& message) {
  for (Pattern pattern = exact; pattern < pattern_count; ++pattern) {
    if (lists(pattern, message.envelope)) {
      claim(widen(message.envelope, pattern)).messages.append(message, pattern);
    }
  }
  message.sequence = ++sequence_;
  ++messages_;
}

void Matcher::remove(Unexpected& message) {
  for (Pattern pattern = exact; pattern < pattern_count; ++pattern) {
    if (lists(pattern, message.envelope)) {
      find(widen(message.envelope, pattern)).messages.erase(message, pattern);
    }
  }
  message.sequence = 0;
  if (--messages_ == 0) indexed_ = 1U << exact;
}

std::vector<Unexpected*> Matcher::messages() const {
  std::vector<Unexpected*> all;
  all.reserve(messages_);
  for (const Slot& slot : slots_) {
    if (pattern_of(slot.key) != exact) continue;
    for (Unexpected* each = slot.messages.oldest; each != nullptr;
         each = each->neighbours[exact].newer) {
      all.push_back(each);
    }
  }
  std::ranges::sort(all, {}, &Unexpected::sequence);
  return all;
}

[[gnu::noinline]] void Matcher::index(Pattern pattern) {
  for (Unexpected* message : messages()) {
    if (can_match(pattern, message->envelope)) {
      claim(widen(message->envelope, pattern)).messages.append(*message, pattern);
    }
  }
  indexed_ |= 1U << pattern;
}

Unexpected* Matcher::find_message(Envelope wanted) {
  if (messages_ == 0) return nullptr;
  const Pattern pattern = pattern_of(wanted);
  if ((indexed_ >> pattern & 1) == 0) index(pattern);
  return find(wanted).messages.oldest;
}

}  // namespace godwit::pml
