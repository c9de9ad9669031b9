// The route to a neighbour's ordinary memory: a ring that the neighbour serves while it is in MPI,
// and cross-process copies while it is not.
#pragma once

#include "godwit/core/faster_way.hpp"
#include "process_state.hpp"
#include "rings.hpp"
#include "route.hpp"

namespace godwit::rma {

class RingRoute final : public Route, private FarMemory {
 public:
  RingRoute(Engine& engine, ProcessId process, ProcessState& state);

  bool submit(Target& target, const Span* span, const Operation& operation,
              Request* request) override;
  void push(bool awaited) override;
  int advance() override;
  [[nodiscard]] bool busy() const override { return Route::busy() || !flights_.empty(); }

  /// Does a large contiguous put or get, whose target lies at `mapped` in this process. The
  /// neighbour takes part if that has been faster.
  void copy_mapped(const Piece& piece, std::byte* mapped);

 private:
  enum class Copiers : std::uint8_t { one, both };
  /// A batch in the ring.
  struct Flight {
    std::uint64_t completes;  // The ticket that it finishes.
    std::uint32_t result_bytes;
    std::uint32_t nanoseconds_to_claim;
  };

  [[nodiscard]] bool neighbour_absent();
  /// `mapped` may be null. Returns false, having done nothing, if the neighbour is not there.
  [[nodiscard]] bool copy_together(const Piece& piece, std::byte* mapped);
  [[nodiscard]] bool copy_without_ring(const Operation& operation);
  [[nodiscard]] std::byte* reserve(std::size_t bytes);
  void dispatch(bool rewind);
  void wait_a_moment(mca::Backoff& backoff);
  int harvest();
  [[nodiscard]] bool patience_is_over();
  void claim_back();

  void read(Cursor& local, Cursor& target, std::size_t bytes) override;
  void write(Cursor& target, Cursor& local, std::size_t bytes) override;
  void lock(RangeLocks::Mask mask) override { state_.ranges.lock(mask); }
  void unlock(RangeLocks::Mask mask) override { state_.ranges.unlock(mask); }

  shm::Neighbour& neighbour_;
  ProcessState& state_;
  shm::RingWriter& writer_;
  shm::RingReader harvested_;
  std::deque<Flight> flights_;
  std::byte* open_record_ = nullptr;  // Null while the batch is written in `staging_`.
  std::array<std::array<FasterWay<Copiers>, 3>, 2> copiers_;  // For gets and puts, by size.
  bool absent_ = false;
  std::uint64_t last_pulse_ = 0;
  unsigned idle_polls_ = 0;
  std::uint64_t waiting_since_ = 0;
  // The neighbour polls the ring's next line, so a small batch is written there all at once.
  alignas(cache_line) std::array<std::byte, 2 * KiB> staging_;
};

}  // namespace godwit::rma
