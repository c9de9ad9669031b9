#include "batch.hpp"

namespace godwit::rma {
namespace {

/// Steps in commands count bytes, and their offsets are addresses.
constexpr std::uint16_t byte_unit = 2;
constexpr std::array<std::size_t, byte_unit + 1> unit_sizes{0, 0, 1};

/// Kept free, so that there is always room for the headers and to finish an element.
constexpr std::size_t reserve = 96 + 4 * sizeof(Step) + 3 * largest_element;

std::size_t room_per_byte(const Effect& effect) {
  return effect.source_bytes(1) + effect.result_bytes(1);
}

}  // namespace

std::byte* BatchWriter::write_shape(Remainder& rest, std::byte* place, std::size_t room,
                                    Command& command) {
  const Effect& effect = rest.effect;
  const std::size_t share = room_per_byte(effect) - 1;  // Dividing by 1, 2 or 3 is slow.
  std::byte* steps = place + sizeof(Command::Shape);
  Command::Shape shape{0, 0};
  command.target = UINT64_MAX;
  std::size_t bytes = 0;
  while (bytes < rest.bytes) {
    const std::size_t for_steps = shape.steps * sizeof(Step);
    std::size_t most = room > for_steps ? (room - for_steps) >> share : 0;
    const bool all_fits = most >= rest.bytes;
    most = all_fits ? rest.bytes : effect.whole_elements(most);
    if (!all_fits && most <= bytes) {
      if (effect.whole_elements(bytes) == bytes) break;
      most = effect.whole_elements(bytes) + effect.reduction.element_size();
    }
    const Run run = rest.target.take(most - bytes);
    store(steps + shape.steps++ * sizeof(Step),
          Step{.unit = byte_unit,
               .count = static_cast<std::uint32_t>(run.count),
               .units = run.length,
               .stride = run.stride,
               .offset = static_cast<std::ptrdiff_t>(run.address)});
    command.target = std::min(command.target, run.low());
    shape.high = std::max(shape.high, run.high());
    bytes += run.bytes();
    blocks_ += run.count;
  }
  command.bytes = static_cast<std::uint32_t>(bytes);
  store(place, shape);
  return steps + shape.steps * sizeof(Step);
}

bool BatchWriter::add(Remainder& rest) {
  if (free() < reserve + 4 * largest_element) return false;
  const Effect& effect = rest.effect;
  const std::size_t room = free() - reserve;
  std::byte* start = &room_[used_];
  std::byte* next = start + sizeof(Command);
  Command command{.effect = effect};
  if (rest.guard != 0) {
    command.flags |= Command::guarded;
    store(next, rest.guard);
    next += sizeof rest.guard;
  }
  if (rest.scattered) {
    command.flags |= Command::scattered;
    next = write_shape(rest, next, room, command);
  } else {
    const Run run =
        rest.target.take(std::min(rest.bytes, effect.whole_elements(room / room_per_byte(effect))));
    command.target = run.address;
    command.bytes = static_cast<std::uint32_t>(run.length);
  }
  store(start, command);
  const std::size_t source_bytes = effect.source_bytes(command.bytes);
  pack(rest.source, next, source_bytes);
  rest.bytes -= command.bytes;
  count(next - start + round_up(source_bytes, 8), effect.result_bytes(command.bytes),
        rest.scattered ? 0 : 1);
  return true;
}

void BatchReader::perform_flagged(RangeLocks& locks) {
  const bool unlocks = load<Command>(next_).flags == Command::unlocks;
  const Operation operation = take();
  if (!unlocks) return perform(operation, 0, locks);
  const Piece piece = operation.piece();
  std::atomic_ref{*reinterpret_cast<std::uint64_t*>(piece.target)}.fetch_add(
      load<std::uint64_t>(piece.source));
}

Operation BatchReader::take() {
  const auto command = load<Command>(next_);
  const std::byte* next = next_ + sizeof command + (guard() != 0 ? sizeof(std::uint64_t) : 0);
  Operation operation =
      Operation::of({command.effect, command.bytes, command.target, next, results_});
  if ((command.flags & Command::scattered) != 0) {
    const auto shape = load<Command::Shape>(next);
    operation.target = {0, Layout{.bytes = command.bytes,
                                  .low = static_cast<std::ptrdiff_t>(command.target),
                                  .high = static_cast<std::ptrdiff_t>(shape.high),
                                  .steps = reinterpret_cast<const Step*>(next + sizeof shape),
                                  .step_count = shape.steps,
                                  .unit_sizes = unit_sizes.data()}};
    next += sizeof shape + shape.steps * sizeof(Step);
    operation.source.address = address_of(next);
  }
  pass(next, command);
  return operation;
}

}  // namespace godwit::rma
