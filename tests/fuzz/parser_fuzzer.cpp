// Feeds each input to every parser of user settings, and checks what must hold of any result.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "btl_openib/failure.hpp"
#include "btl_openib/queue_spec.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/setting.hpp"

namespace godwit {
namespace {

void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", property);
  std::abort();
}

void check_values(std::string_view typed) {
  const auto number = mca::parse_number(typed);
  require(mca::parse_number(text(" ", typed, " ")) == number,
          "spaces around a number do not matter");
  require(mca::parse_flag(mca::lower_case(typed)) == mca::parse_flag(typed),
          "case does not matter");
  if (number) {
    require(mca::parse_number(std::to_string(*number)) == number, "a number reads back");
    require(typed.find('-') == std::string_view::npos, "a number has no minus sign");
  }
  const auto items = mca::split(typed, ',');
  require(items.size() <= 1 + static_cast<std::size_t>(std::ranges::count(typed, ',')),
          "only a separator makes another item");
}

void check_setting(mca::Setting setting, std::string_view typed, std::uint64_t most) {
  const std::uint64_t initial = setting.value();
  if (setting.assign(typed)) {
    require(setting.value() <= most, "an accepted value is in range");
  } else {
    require(setting.is_default() && setting.value() == initial, "a refused value changes nothing");
  }
}

void check_queues(std::string_view typed) {
  using openib::QueueKind;
  std::vector<openib::QueueSpec> queues;
  try {
    queues = openib::parse_queues(typed);
  } catch (const openib::BadSetting&) {
    return;
  }
  require(!queues.empty() && queues.size() <= openib::max_queues,
          "the count of queues is in range");
  std::uint32_t smaller = 0;
  for (const openib::QueueSpec& queue : queues) {
    require(queue.size > smaller, "sizes ascend");
    smaller = queue.size;
    require((queue.kind == QueueKind::xrc) == (queues[0].kind == QueueKind::xrc), "X is not mixed");
    require(queue.initial > 0 && queue.initial <= queue.buffers, "a queue starts with buffers");
    require(queue.low_watermark < queue.buffers, "the low watermark can be reached");
    require(queue.limit <= queue.buffers, "the limit is within the queue");
    require(queue.sends > 0, "a send is allowed");
  }
}

}  // namespace
}  // namespace godwit

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using godwit::mca::Setting;
  const std::string_view typed{data, size};
  godwit::check_values(typed);
  godwit::check_setting(Setting::flag("flag", true, ""), typed, 1);
  godwit::check_setting(Setting::number("number", "4k", 1, 1 << 20, ""), typed, 1 << 20);
  godwit::check_setting(Setting::choice("choice", {"auto", "never"}, ""), typed, 1);
  godwit::check_queues(typed);
  return 0;
}
