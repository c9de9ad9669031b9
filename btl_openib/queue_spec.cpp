#include "queue_spec.hpp"

#include <algorithm>

#include "failure.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/setting.hpp"

namespace godwit::openib {
namespace {

constexpr std::uint32_t smallest_buffer = 32;
constexpr std::uint32_t largest_buffer = 1U << 30;
constexpr std::uint32_t most_buffers = 1U << 20;
/// The last queue must hold a pml's largest header and some data.
constexpr std::uint32_t smallest_last_buffer = 256;

/// The fields of one queue, and the words to refuse them with.
class Fields {
 public:
  Fields(std::string_view queue, std::size_t position)
      : queue_{queue}, position_{position}, fields_{mca::split(queue, ',')} {}

  [[noreturn]] void refuse(std::string_view why) const {
    throw BadSetting{
        text("btl_openib_receive_queues, queue ", position_ + 1, " (\"", queue_, "\"): ", why)};
  }

  [[nodiscard]] QueueKind kind() const {
    const std::string letter = fields_.empty() ? "" : mca::lower_case(fields_[0]);
    if (letter == "p") return QueueKind::per_peer;
    if (letter == "s") return QueueKind::shared;
    if (letter == "x") return QueueKind::xrc;
    refuse("the type must be P (per peer), S (shared) or X (XRC), as in S,4096,256");
  }

  void expect(std::size_t most, std::string_view form) const {
    if (fields_.size() < 3 || fields_.size() > most || fields_[1].empty()) {
      refuse(text("write it as ", form));
    }
  }

  [[nodiscard]] std::uint32_t number(std::size_t index, const char* name, std::uint32_t absent,
                                     std::uint32_t least, std::uint32_t most) const {
    if (index >= fields_.size() || fields_[index].empty()) return std::clamp(absent, least, most);
    const auto value = mca::parse_number(fields_[index]);
    if (!value || *value < least || *value > most) {
      refuse(text("the field ", name, " is \"", fields_[index], "\"; make it a number from ", least,
                  " to ", most));
    }
    return static_cast<std::uint32_t>(*value);
  }

 private:
  std::string_view queue_;
  std::size_t position_;
  std::vector<std::string_view> fields_;
};

QueueSpec parse_queue(const Fields& fields) {
  QueueSpec spec{.kind = fields.kind()};
  if (spec.kind == QueueKind::per_peer) {
    fields.expect(6, "P,size,buffers[,low_watermark[,window[,reserve]]]");
  } else {
    fields.expect(7, text(std::string(1, static_cast<char>(spec.kind)),
                          ",size,buffers[,low_watermark[,max_pending_sends[,initial[,limit]]]]"));
  }
  spec.size = fields.number(1, "size", 0, smallest_buffer, largest_buffer);
  const std::uint32_t buffers = fields.number(2, "buffers", 256, 2, most_buffers);
  spec.buffers = buffers;
  spec.low_watermark = fields.number(3, "low_watermark", buffers - buffers / 4, 0, buffers - 1);

  if (spec.kind == QueueKind::per_peer) {
    // The window paced credit messages. It now only sets the default of the field after it.
    const std::uint32_t window =
        fields.number(4, "window", 2 * (buffers - spec.low_watermark), 1, 2 * most_buffers);
    const std::uint32_t reserve =
        fields.number(5, "reserve", 2 * buffers / window, 0, most_buffers);
    spec.sends = buffers;
    spec.buffers += reserve;
    spec.low_watermark += reserve;
    spec.initial = spec.buffers;
    return spec;
  }
  spec.sends = fields.number(4, "max_pending_sends", spec.low_watermark / 4, 1, most_buffers);
  spec.initial = fields.number(5, "initial", buffers / 4, 1, buffers);
  const std::uint32_t usual_limit = std::max((spec.initial - spec.initial / 4) / 4, 1U);
  spec.limit = fields.number(6, "limit", usual_limit, 0, buffers);
  return spec;
}

}  // namespace

std::vector<QueueSpec> parse_queues(std::string_view typed) {
  const auto queues = mca::split(typed, ':');
  if (queues.empty() || queues.size() > max_queues) {
    throw BadSetting{text("btl_openib_receive_queues has ", queues.size(), " queues; give 1 to ",
                          max_queues, ", separated by colons, as in S,4096,256:S,65536,64")};
  }
  std::vector<QueueSpec> specs;
  for (const std::string_view queue : queues) {
    const Fields fields{queue, specs.size()};
    const QueueSpec spec = parse_queue(fields);
    if (!specs.empty() && (spec.kind == QueueKind::xrc) != (specs[0].kind == QueueKind::xrc)) {
      fields.refuse("the type X cannot be mixed with P or S; make every queue X, or none");
    }
    if (!specs.empty() && spec.size <= specs.back().size) {
      fields.refuse(text("the field size must exceed the ", specs.back().size,
                         " of the queue before; list the queues from small to large"));
    }
    if (specs.size() + 1 == queues.size() && spec.size < smallest_last_buffer) {
      fields.refuse(text("the field size of the last queue must be at least ", smallest_last_buffer,
                         "; add a larger queue"));
    }
    specs.push_back(spec);
  }
  return specs;
}

}  // namespace godwit::openib
