#include "operation.hpp"

#include <vector>

namespace godwit::rma {
namespace {

/// Scattered elements meet their kernel here, in the first-level cache.
constexpr std::size_t bounce_size = 4 * KiB;
using Bounce = std::array<std::byte, bounce_size>;
/// Shorter blocks are gathered, since a kernel call for each would cost more.
constexpr std::size_t long_block = 128;

Piece part_of(const Piece& whole, std::size_t offset, std::size_t bytes) {
  const Effect& effect = whole.effect;
  return {effect, bytes, whole.target + offset, whole.source + effect.source_bytes(offset),
          whole.result + effect.result_bytes(offset)};
}

/// Accumulates packed source bytes into the next bytes of `target`.
void combine_scattered(const Piece& packed, Cursor& target) {
  const Effect& effect = packed.effect;
  constexpr std::size_t most_runs = 128;
  for (std::size_t done = 0; done < packed.bytes;) {
    // Uninitialised, since clearing it would cost more than a short accumulate does.
    union Runs {
      Runs() {}
      std::array<Run, most_runs> list;
    } runs;
    std::size_t count = 0;
    std::size_t bytes = 0;
    const std::size_t limit = std::min(packed.bytes - done, effect.whole_elements(bounce_size));
    // A pair type's element may be two runs, so a few are kept in hand to finish it.
    while (bytes < limit && (count < most_runs - 8 || effect.whole_elements(bytes) != bytes)) {
      const std::size_t element_end =
          effect.whole_elements(bytes) + effect.reduction.element_size();
      const Run run = target.take((count < most_runs - 8 ? limit : element_end) - bytes);
      if (count == 0 && run.length >= long_block &&
          effect.whole_elements(run.length) == run.length) {
        for (std::size_t block = 0; block < run.count; ++block, done += run.length) {
          combine(part_of(packed, done, run.length), pointer_to(run.block(block)));
        }
        break;
      }
      runs.list[count++] = run;
      bytes += run.bytes();
    }
    if (count == 0) continue;
    Bounce values;
    gather({runs.list.data(), count}, values.data());
    combine(part_of(packed, done, bytes), values.data());
    if (!effect.only_reads()) scatter({runs.list.data(), count}, values.data());
    done += bytes;
  }
}

void accumulate_scattered(const Operation& operation, std::ptrdiff_t shift) {
  const Effect& effect = operation.effect;
  Cursor target = operation.target.cursor(shift);
  if (operation.source.layout.contiguous() && operation.result.layout.contiguous()) {
    return combine_scattered(operation.piece(), target);
  }
  Cursor source = operation.source.cursor();
  Cursor result = operation.result.cursor();
  Bounce sources;
  Bounce results;
  for (std::size_t left = operation.bytes; left > 0;) {
    const std::size_t bytes = std::min(left, effect.whole_elements(bounce_size));
    pack(source, sources.data(), effect.source_bytes(bytes));
    combine_scattered({effect, bytes, 0, sources.data(), results.data()}, target);
    unpack(result, results.data(), effect.result_bytes(bytes));
    left -= bytes;
  }
}

/// Sequentially consistent, since programs build their own locks from these operations.
template <class Word>
void update_atomically(const Piece& piece, std::byte* place) {
  const Reduction reduction = piece.effect.reduction;
  const std::atomic_ref word{*reinterpret_cast<Word*>(place)};
  Word old{};
  if (reduction.op == Op::no_op) {
    old = word.load();
  } else if (reduction.is_integer_sum()) {
    old = word.fetch_add(load<Word>(piece.source));
  } else if (reduction.op == Op::replace) {
    old = word.exchange(load<Word>(piece.source));
  } else if (reduction.op == Op::compare_swap) {
    old = load<Word>(piece.source + sizeof(Word));
    word.compare_exchange_strong(old, load<Word>(piece.source));
  } else {
    old = word.fetch_add(0);  // Unlike a load, it fetches the line for writing.
    for (Word next = old;; next = old) {
      reduction.kernel()(reinterpret_cast<std::byte*>(&next), piece.source, sizeof next);
      if (word.compare_exchange_weak(old, next)) break;
    }
  }
  if (piece.effect.has_result()) store(piece.result, old);
}

void accumulate_small(const Piece& piece, std::byte* place, RangeLocks& locks) {
  RangeLocks::Lock& stripe = locks.stripes[RangeLocks::stripe_of(piece.target)];
  const bool is_word = (piece.bytes == 8 || piece.bytes == 4) &&
                       (piece.target & (piece.bytes - 1)) == 0 &&
                       piece.bytes == piece.effect.reduction.element_size();
  if (is_word && stripe.open.load(std::memory_order_relaxed)) {
    if (RangeLocks::Lock* seat = locks.try_seat(stripe)) {
      piece.bytes == 8 ? update_atomically<std::uint64_t>(piece, place)
                       : update_atomically<std::uint32_t>(piece, place);
      return seat->release();
    }
  }
  const RangeLocks::Mask mask = RangeLocks::mask(piece.target, piece.target + piece.bytes);
  locks.lock(mask);
  combine(piece, place);
  if (is_word) stripe.note_word_update();
  locks.unlock(mask);
}

}  // namespace

Operation Operation::of(const Piece& piece) {
  return {piece.effect, piece.bytes, Buffer::of_bytes(pointer_to(piece.target), piece.bytes),
          Buffer::of_bytes(piece.source, piece.effect.source_bytes(piece.bytes)),
          Buffer::of_bytes(piece.result, piece.effect.result_bytes(piece.bytes))};
}

void accumulate_piece(const Piece& piece, std::ptrdiff_t shift, RangeLocks& locks) {
  if (piece.bytes <= 8) return accumulate_small(piece, pointer_to(piece.target + shift), locks);
  // Origins that accumulate the same large block follow each other through it.
  const std::size_t step = piece.bytes <= RangeLocks::granule
                               ? piece.bytes
                               : piece.effect.whole_elements(RangeLocks::granule);
  for (std::size_t done = 0; done < piece.bytes; done += step) {
    const Piece part = part_of(piece, done, std::min(step, piece.bytes - done));
    const RangeLocks::Mask mask = RangeLocks::mask(part.target, part.target + part.bytes);
    locks.lock(mask);
    combine(part, pointer_to(part.target + shift));
    locks.unlock(mask);
  }
}

void perform(const Operation& operation, std::ptrdiff_t shift, RangeLocks& locks) {
  if (operation.contiguous()) return perform(operation.piece(), shift, &locks);
  if (operation.effect.atomic()) {
    const RangeLocks::Mask mask = RangeLocks::mask(operation.target.low(), operation.target.high());
    locks.lock(mask);
    accumulate_scattered(operation, shift);
    return locks.unlock(mask);
  }
  Cursor target = operation.target.cursor(shift);
  if (operation.effect.action == Action::put) {
    Cursor source = operation.source.cursor();
    copy(target, source, operation.bytes);
  } else {
    Cursor result = operation.result.cursor();
    copy(result, target, operation.bytes);
  }
}

void perform(const Operation& operation, FarMemory& memory) {
  Cursor target = operation.target.cursor();
  if (operation.effect.action == Action::put) {
    Cursor source = operation.source.cursor();
    return memory.write(target, source, operation.bytes);
  }
  if (operation.effect.action == Action::get) {
    Cursor result = operation.result.cursor();
    return memory.read(result, target, operation.bytes);
  }
  std::vector<std::byte> values(operation.bytes);
  Cursor local{Run{address_of(values.data()), values.size()}};
  const RangeLocks::Mask mask = RangeLocks::mask(operation.target.low(), operation.target.high());
  memory.lock(mask);
  memory.read(local, target, values.size());
  combine(operation.piece(), values.data());
  if (!operation.effect.only_reads()) {
    local = Cursor{Run{address_of(values.data()), values.size()}};
    target = operation.target.cursor();
    memory.write(target, local, values.size());
  }
  memory.unlock(mask);
}

}  // namespace godwit::rma
