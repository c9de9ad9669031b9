#include "target.hpp"

namespace godwit::rma {

TargetTable::TargetTable() : slots_{} {
  slots_ = generations_.emplace_back(std::make_unique<Slots>(4)).get();
}

void TargetTable::Slots::insert(Target& target) {
  std::size_t index = static_cast<unsigned>(target.rank);
  for (std::size_t step = 0; entries[index & mask].load(std::memory_order_relaxed) != nullptr;)
    index += ++step;
  entries[index & mask].store(&target, std::memory_order_release);
}

Target& TargetTable::add(std::unique_ptr<Target> target) {
  if (const std::size_t count = generations_.back()->entries.size(); 2 * targets_.size() >= count) {
    Slots& larger = *generations_.emplace_back(std::make_unique<Slots>(2 * count));
    for (const auto& each : targets_) larger.insert(*each);
    slots_.store(&larger, std::memory_order_release);
  }
  Target& added = *targets_.emplace_back(std::move(target));
  generations_.back()->insert(added);
  return added;
}

}  // namespace godwit::rma
