#include "godwit/mca/counter.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

namespace godwit::mca {
namespace {

// Plugins are never unloaded, so their counters stay valid.
constinit Counter* newest = nullptr;
constinit std::atomic<void (*)()> collector = nullptr;

}  // namespace

Counter::Counter(const char* name, const char* help) noexcept
    : name_{name}, help_{help}, next_{std::exchange(newest, this)} {}

std::uint64_t Counter::read() const {
  if (auto* collect = collector.load()) collect();
  return value_.load(std::memory_order_relaxed);
}

std::vector<Counter*> Counter::all() {
  std::vector<Counter*> counters;
  for (Counter* counter = newest; counter != nullptr; counter = counter->next_) {
    counters.push_back(counter);
  }
  std::ranges::sort(counters, {}, [](Counter* c) { return std::string_view{c->name()}; });
  return counters;
}

void Counter::set_collector(void (*collect)()) { collector = collect; }

}  // namespace godwit::mca
