// A one-sided operation, and how it is performed on memory that this process can address.
#pragma once

#include "godwit/core/copy.hpp"
#include "godwit/core/reduce.hpp"
#include "range_locks.hpp"

namespace godwit::rma {

/// `fetch` is an accumulate that returns the old values.
enum class Action : std::uint8_t { put, get, accumulate, fetch };

/// What is done to the target's bytes.
struct Effect {
  Action action;
  Reduction reduction{Op::replace, Element::opaque};

  [[nodiscard, gnu::always_inline]] bool atomic() const { return action >= Action::accumulate; }
  [[nodiscard, gnu::always_inline]] bool has_result() const {
    return action == Action::get || action == Action::fetch;
  }
  [[nodiscard, gnu::always_inline]] bool only_reads() const {
    return action == Action::get || reduction.op == Op::no_op;
  }
  /// How many bytes of source and of result go with `bytes` of the target.
  [[nodiscard]] std::size_t source_bytes(std::size_t bytes) const {
    return action == Action::get ? 0 : reduction.source_bytes(bytes);
  }
  [[nodiscard]] std::size_t result_bytes(std::size_t bytes) const {
    return has_result() ? bytes : 0;
  }
  /// The most bytes up to `limit` that divide no element.
  [[nodiscard]] std::size_t whole_elements(std::size_t limit) const {
    return atomic() ? limit - limit % reduction.element_size() : limit;
  }
};

/// An operation whose buffers are all contiguous. `target` is an address in the target's process.
struct Piece {
  Effect effect;
  std::size_t bytes;  // Above zero.
  Address target;
  const std::byte* source;
  std::byte* result;
};

struct Buffer {
  Address address = 0;
  Layout layout;

  [[nodiscard]] static Buffer of_bytes(const void* memory, std::size_t bytes) {
    return {address_of(memory), Layout::of_bytes(bytes)};
  }
  [[nodiscard]] Cursor cursor(std::ptrdiff_t shift = 0) const { return {address + shift, layout}; }
  [[nodiscard]] Address low() const { return address + layout.low; }
  [[nodiscard]] Address high() const { return address + layout.high; }
};

/// Any operation. Buffers may be longer than `bytes` asks for.
struct Operation {
  Effect effect;
  std::size_t bytes;
  Buffer target;
  Buffer source;
  Buffer result;

  [[nodiscard]] static Operation of(const Piece& piece);
  [[nodiscard]] bool contiguous() const {
    return target.layout.contiguous() && source.layout.contiguous() && result.layout.contiguous();
  }
  /// Needs `contiguous`.
  [[nodiscard]] Piece piece() const {
    return {effect, bytes, target.low(), pointer_to(source.low()), pointer_to(result.low())};
  }
};

/// Performs any contiguous accumulate.
void accumulate_piece(const Piece& piece, std::ptrdiff_t shift, RangeLocks& locks);

/// The caller holds the range's lock. `place` is the target in this process.
[[gnu::always_inline]] inline void combine(const Piece& piece, std::byte* place) {
  if (piece.effect.has_result()) copy_bytes(piece.result, place, piece.bytes);
  piece.effect.reduction.kernel()(place, piece.source, piece.bytes);
}

/// The target's memory lies `shift` further on in this process, and `locks` are the target's.
/// Returns false, having changed nothing there, unless one free lock is all that it needs.
[[nodiscard, gnu::always_inline]] inline bool try_perform(const Piece& piece, std::ptrdiff_t shift,
                                                          RangeLocks* locks) {
  std::byte* place = pointer_to(piece.target + shift);
  if (!piece.effect.atomic()) {
    const bool put = piece.effect.action == Action::put;
    copy_bytes(put ? place : piece.result, put ? piece.source : place, piece.bytes);
    return true;
  }
  if (piece.target % RangeLocks::granule + piece.bytes > RangeLocks::granule) [[unlikely]] {
    return false;
  }
  RangeLocks::Lock& stripe = locks->stripes[RangeLocks::stripe_of(piece.target)];
  if (stripe.open.load(std::memory_order_relaxed)) [[unlikely]] {
    return false;
  }
  if (piece.effect.has_result() && piece.effect.only_reads()) {
    const auto before = locks->versions(stripe);
    copy_bytes(piece.result, place, piece.bytes);
    return locks->undisturbed(stripe, before);
  }
  if (!locks->try_lock(stripe)) [[unlikely]] {
    return false;
  }
  combine(piece, place);
  if (piece.bytes <= 8) stripe.note_word_update();
  stripe.release();
  return true;
}

[[gnu::always_inline]] inline void perform(const Piece& piece, std::ptrdiff_t shift,
                                           RangeLocks* locks) {
  if (!try_perform(piece, shift, locks)) accumulate_piece(piece, shift, *locks);
}

void perform(const Operation& operation, std::ptrdiff_t shift, RangeLocks& locks);

/// A target's memory that this process can only read and write.
class FarMemory {
 public:
  virtual void read(Cursor& local, Cursor& target, std::size_t bytes) = 0;
  virtual void write(Cursor& target, Cursor& local, std::size_t bytes) = 0;
  virtual void lock(RangeLocks::Mask mask) = 0;
  virtual void unlock(RangeLocks::Mask mask) = 0;

 protected:
  ~FarMemory() = default;
};

/// An accumulate's source and result must be contiguous.
void perform(const Operation& operation, FarMemory& memory);

}  // namespace godwit::rma
