// The rings between this process and its neighbours, for commands and for signals.
#pragma once

#include <deque>
#include <unordered_map>

#include "batch.hpp"
#include "godwit/shm/node.hpp"
#include "godwit/shm/shared_copy.hpp"

namespace godwit::rma {

/// A step of a fence, a post or a complete.
struct Signal {
  enum class Kind : std::uint32_t { barrier, post, complete };
  std::uint64_t window;
  Kind kind;
  int value;  // A barrier's round, or the rank that posts.
};

/// Starts each record of a command ring. The commands follow, and then room for their results.
struct RingBatch {
  /// In place of a size: the record holds an Assist.
  static constexpr std::uint32_t assist = UINT32_MAX;

  std::uint32_t command_bytes;
  std::atomic<std::uint32_t> done;

  [[nodiscard]] static RingBatch& in(std::span<std::byte> record) {
    return *reinterpret_cast<RingBatch*>(record.data());
  }
  [[nodiscard]] std::byte* body() { return reinterpret_cast<std::byte*>(this + 1); }
  [[nodiscard]] BatchReader reader() { return {{body(), command_bytes}, body() + command_bytes}; }
};

/// Invites the target to share a large copy that the origin has begun.
struct Assist {
  Address target;
  Address origin;
  shm::HeapRef origin_ref;
  bool put;
  shm::SharedCopy copy;
};

/// The target serves a command ring while it is in MPI, and the origin claims back what the target
/// leaves. They take turns, so each record is performed once, and in order.
class ReadingTurn {
 public:
  /// Takes the turn if it is free, and then moves `reader` to the first record not yet performed.
  explicit ReadingTurn(shm::RingReader& reader)
      : reader_{reader}, control_{*reader.ring().control} {
    // Acquire pairs with the release below: the last reader's work and position are visible.
    held_ = control_.reading.exchange(1, std::memory_order_acquire) == 0;
    if (held_) reader.seek(control_.read.load(std::memory_order_relaxed));
  }
  ReadingTurn(const ReadingTurn&) = delete;
  ReadingTurn& operator=(const ReadingTurn&) = delete;
  ~ReadingTurn() {
    if (!held_) return;
    control_.read.store(reader_.position(), std::memory_order_relaxed);
    control_.reading.store(0, std::memory_order_release);
  }
  [[nodiscard]] bool held() const { return held_; }

  /// Calls `perform(RingBatch&)` for at most `most` records. Returns how many there were.
  template <class Perform>
  int perform_records(int most, Perform perform) {
    int count = 0;
    for (std::span<std::byte> record; count < most && !(record = reader_.peek()).empty(); ++count) {
      perform(RingBatch::in(record));
      // Release pairs with the origin's acquire, for the results and the target's new data.
      RingBatch::in(record).done.store(1, std::memory_order_release);
      reader_.pop();
    }
    return count;
  }

 private:
  shm::RingReader& reader_;
  shm::RingControl& control_;
  bool held_;
};

/// Ends the job, because a copy to or from the neighbour has failed.
[[noreturn]] void lost(const shm::Neighbour& neighbour);

/// Rings outlive MPI_Finalize, so a component keeps this for as long as the process lives.
class Rings {
 public:
  Rings(shm::Lane commands, shm::Lane signals)
      : command_lane_{commands},
        signal_lane_{signals},
        command_inbox_{commands},
        signal_inbox_{signals} {}

  [[nodiscard]] shm::RingWriter& command_writer(ProcessId to);
  /// Performs the commands that are waiting. Returns the number of batches.
  int serve(RangeLocks& locks);
  /// The same, and waits for any that their origins are performing just now.
  void serve_all(RangeLocks& locks);

  struct Outbox {
    shm::RingWriter writer;
    std::deque<Signal> waiting;
  };
  [[nodiscard]] Outbox& outbox(ProcessId to);
  void send(Outbox& outbox, const Signal& signal);
  /// Whether every signal sent is in its ring.
  [[nodiscard]] bool idle() const { return backlogged_.empty(); }

  /// Calls `handle(signal)` for each that has arrived, and returns their number.
  template <class Handle>
  int exchange_signals(Handle handle) {
    if (signal_inbox_.pending()) signal_readers_.emplace_back(signal_inbox_.accept());
    if (!idle()) send_backlog();
    int count = 0;
    for (shm::RingReader& reader : signal_readers_) {
      for (std::span<std::byte> record; !(record = reader.peek()).empty(); ++count) {
        handle(load<Signal>(record.data()));
        reader.pop();
        reader.release_lazily();
      }
    }
    return count;
  }

 private:
  struct Origin {
    shm::RingReader reader;
    shm::Neighbour* neighbour;
  };
  void accept_origins();
  static int serve(Origin& origin, ReadingTurn& turn, RangeLocks& locks);
  void send_backlog();

  shm::Lane command_lane_;
  shm::Lane signal_lane_;
  shm::Inbox command_inbox_;
  shm::Inbox signal_inbox_;
  std::vector<Origin> origins_;
  std::vector<shm::RingReader> signal_readers_;
  std::unordered_map<ProcessId, shm::RingWriter> command_writers_;
  std::unordered_map<ProcessId, Outbox> outboxes_;
  std::vector<Outbox*> backlogged_;
};

}  // namespace godwit::rma
