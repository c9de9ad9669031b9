// Operations written down as commands, so that the target can perform many at once. The commands
// of a batch are followed by nothing; their results form one stream, in order and without gaps.
#pragma once

#include "operation.hpp"

namespace godwit::rma {

/// Followed by a window's id if `guarded`, by a Shape and its steps if `scattered`, and then by the
/// source bytes, padded to 8.
struct Command {
  static constexpr std::uint8_t scattered = 1;
  /// The target checks that the memory is attached to that window.
  static constexpr std::uint8_t guarded = 2;
  /// The source is added atomically to a word of a window's lock.
  static constexpr std::uint8_t unlocks = 4;

  Address target;  // The lowest address.
  std::uint32_t bytes;
  Effect effect;
  std::uint8_t flags;

  struct Shape {
    Address high;
    std::size_t steps;
  };
};
static_assert(sizeof(Command) == 16);

/// What is left to write down of one operation.
struct Remainder {
  Remainder(const Operation& operation, std::uint64_t guard_window)
      : effect{operation.effect},
        bytes{operation.bytes},
        scattered{!operation.target.layout.contiguous()},
        guard{guard_window},
        target{operation.target.cursor()},
        source{operation.source.cursor()} {}

  Effect effect;
  std::size_t bytes;
  bool scattered;
  std::uint64_t guard;  // Zero for none.
  Cursor target;
  Cursor source;
};

class BatchWriter {
 public:
  /// Commands and results together take at most the size of `room`, which is aligned to 8 bytes.
  void start(std::span<std::byte> room) { *this = BatchWriter{room}; }
  BatchWriter() = default;

  /// Returns false, and adds nothing, if it does not fit.
  [[nodiscard]] bool add(const Piece& piece, std::uint8_t flags = 0) {
    const std::size_t source_bytes = piece.effect.source_bytes(piece.bytes);
    const std::size_t size = sizeof(Command) + round_up(source_bytes, 8);
    const std::size_t result_bytes = piece.effect.result_bytes(piece.bytes);
    if (size + result_bytes > free()) return false;
    store(&room_[used_],
          Command{piece.target, static_cast<std::uint32_t>(piece.bytes), piece.effect, flags});
    copy_bytes(room_.data() + used_ + sizeof(Command), piece.source, source_bytes);
    count(size, result_bytes, 1);
    return true;
  }
  /// Adds one command with as much as fits. Returns false if nothing does.
  [[nodiscard]] bool add(Remainder& rest);

  [[nodiscard]] bool empty() const { return used_ == 0; }
  [[nodiscard]] std::span<const std::byte> commands() const { return room_.first(used_); }
  [[nodiscard]] std::size_t result_bytes() const { return results_; }
  [[nodiscard]] std::size_t command_count() const { return commands_; }
  /// How many separate blocks of the target the commands touch.
  [[nodiscard]] std::size_t block_count() const { return blocks_; }

 private:
  explicit BatchWriter(std::span<std::byte> room) : room_{room} {}
  [[nodiscard]] std::size_t free() const { return room_.size() - used_ - results_; }
  void count(std::size_t size, std::size_t result_bytes, std::size_t blocks) {
    used_ += size;
    results_ += result_bytes;
    ++commands_;
    blocks_ += blocks;
  }
  std::byte* write_shape(Remainder& rest, std::byte* place, std::size_t room, Command& command);

  std::span<std::byte> room_;
  std::size_t used_ = 0;
  std::size_t results_ = 0;
  std::size_t commands_ = 0;
  std::size_t blocks_ = 0;
};

class BatchReader {
 public:
  /// `commands` is aligned to 8 bytes.
  BatchReader(std::span<const std::byte> commands, std::byte* results)
      : next_{commands.data()}, end_{next_ + commands.size()}, results_{results} {}

  [[nodiscard]] bool done() const { return next_ == end_; }
  /// The window that the next command is guarded by, or zero.
  [[nodiscard]] std::uint64_t guard() const {
    return (load<Command>(next_).flags & Command::guarded) != 0
               ? load<std::uint64_t>(next_ + sizeof(Command))
               : 0;
  }
  /// The next command. Its source and result are contiguous.
  [[nodiscard]] Operation take();
  /// Performs the next command on this process's own memory.
  void perform_next(RangeLocks& locks) {
    const auto command = load<Command>(next_);
    if (command.flags != 0) return perform_flagged(locks);
    const Piece piece{command.effect, command.bytes, command.target, next_ + sizeof command,
                      results_};
    pass(piece.source, command);
    perform(piece, 0, &locks);
  }

 private:
  void perform_flagged(RangeLocks& locks);
  void pass(const std::byte* source, const Command& command) {
    next_ = source + round_up(command.effect.source_bytes(command.bytes), 8);
    results_ += command.effect.result_bytes(command.bytes);
  }

  const std::byte* next_;
  const std::byte* end_;
  std::byte* results_;
};

}  // namespace godwit::rma
