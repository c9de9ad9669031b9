#include "ring_route.hpp"

#include "counters.hpp"
#include "engine.hpp"

namespace godwit::rma {
namespace {

/// Small enough that the two cores overlap on a medium operation.
constexpr std::size_t largest_batch = 16 * KiB;
/// From here on one copy by the kernel beats two through the ring.
constexpr std::size_t large_copy = 64 * KiB;
/// What the kernel takes for a call and for each block, in nanoseconds; and the neighbour's agent.
constexpr std::size_t call_cost = 1000;
constexpr std::size_t block_cost = 100;
constexpr std::size_t agent_cost = 30'000;
/// A neighbour inside MPI answers within this, unless it is busy or has lost its core.
constexpr std::size_t least_patience = 3000;

}  // namespace

RingRoute::RingRoute(Engine& engine, ProcessId process, ProcessState& state)
    : Route{engine},
      neighbour_{shm::neighbour(process)},
      state_{state},
      writer_{engine.rings().command_writer(process)},
      harvested_{writer_.ring()} {
  counter_ = &counters::ring;
  largest_quick_ = staging_.size();
  harvested_.seek(writer_.position());
  batch_.start(staging_);
}

bool RingRoute::submit(Target& /*target*/, const Span* /*span*/, const Operation& operation,
                       Request* request) {
  count_command();
  if (!operation.effect.atomic() && copy_without_ring(operation)) {
    finish(request, Status::ok);
    return false;
  }
  stay_awake();
  ++issued_.commands;
  if (operation.effect.has_result()) results_.push(operation, request);
  const std::size_t batch_size = std::min(largest_batch, writer_.ring().largest_record());
  for (Remainder rest{operation, 0}; rest.bytes > 0;) {
    if (open_record_ == nullptr && rest.bytes > staging_.size() / 2) {
      dispatch(false);
      open_record_ = reserve(batch_size);
      batch_.start({open_record_ + sizeof(RingBatch), batch_size - sizeof(RingBatch)});
    }
    if (!batch_.add(rest) || rest.bytes > 0) {
      dispatch(false);
      engine_.serve_neighbours();
    }
  }
  encoded_ = issued_.commands;
  if (!operation.effect.has_result()) finish(request, Status::ok);
  return operation.effect.has_result();
}

bool RingRoute::copy_without_ring(const Operation& operation) {
  if (operation.bytes <= staging_.size() || !neighbour_.copies_directly()) return false;
  if (operation.contiguous() && operation.bytes >= large_copy) {
    if (copy_together(operation.piece(), nullptr)) return true;
  } else if (!neighbour_absent() || !operation.target.layout.contiguous()) {
    return false;
  }
  perform(operation, *this);
  return true;
}

void RingRoute::copy_mapped(const Piece& piece, std::byte* mapped) {
  const bool put = piece.effect.action == Action::put;
  const std::size_t size_class = std::min<std::size_t>(std::bit_width(piece.bytes / MiB) / 2, 2);
  FasterWay<Copiers>& chooser = copiers_[put ? 1 : 0][size_class];
  const Copiers copiers = chooser.choose();
  const std::uint64_t start = mca::now();
  if (copiers == Copiers::one || !copy_together(piece, mapped)) {
    copy_bytes(put ? mapped : piece.result, put ? piece.source : mapped, piece.bytes);
  }
  chooser.record(copiers, piece.bytes, mca::now() - start);
}

bool RingRoute::copy_together(const Piece& piece, std::byte* mapped) {
  if (mca::oversubscribed() || neighbour_absent()) return false;
  dispatch(false);
  const bool put = piece.effect.action == Action::put;
  auto* own = put ? const_cast<std::byte*>(piece.source) : piece.result;
  constexpr std::size_t size = sizeof(RingBatch) + sizeof(Assist);
  auto* batch = new (reserve(size)) RingBatch{RingBatch::assist, 0};
  auto* assist = new (batch->body())
      Assist{piece.target, address_of(own), shm::heap().ref_of(own, piece.bytes), put,
             shm::SharedCopy{piece.bytes, std::min(piece.bytes / 2, 128 * KiB)}};
  flights_.push_back({encoded_, 0, 0});
  writer_.publish(size);
  assist->copy.work(shm::SharedCopy::End::front, [&](std::size_t offset, std::size_t bytes) {
    if (mapped != nullptr) {
      copy_bytes((put ? mapped : own) + offset, (put ? own : mapped) + offset, bytes);
    } else if (!(put ? neighbour_.write(piece.target + offset, own + offset, bytes)
                     : neighbour_.read(own + offset, piece.target + offset, bytes))) {
      lost(neighbour_);
    }
  });
  // The neighbour is in the middle of a piece, so this is short.
  for (mca::Backoff backoff; !assist->copy.complete();) backoff.pause();
  stay_awake();
  advance();
  return true;
}

std::byte* RingRoute::reserve(std::size_t bytes) {
  std::byte* record = writer_.reserve(bytes);
  for (mca::Backoff backoff; record == nullptr; record = writer_.reserve(bytes))
    wait_a_moment(backoff);
  return record;
}

void RingRoute::wait_a_moment(mca::Backoff& backoff) {
  // The neighbour may be waiting for room in the same way.
  if (advance() + engine_.serve_neighbours() == 0 && mca::oversubscribed()) backoff.pause();
}

void RingRoute::dispatch(bool rewind) {
  if (batch_.empty()) return;
  const std::span<const std::byte> commands = batch_.commands();
  const std::size_t size = sizeof(RingBatch) + commands.size() + batch_.result_bytes();
  std::byte* record = open_record_ != nullptr ? open_record_ : reserve(size);
  const std::size_t cost =
      batch_.command_count() * (neighbour_.copies_directly() ? call_cost : agent_cost) +
      batch_.block_count() * block_cost;
  const Flight flight{encoded_, static_cast<std::uint32_t>(batch_.result_bytes()),
                      static_cast<std::uint32_t>(cost)};
  flights_.push_back(flight);
  auto* batch = new (record) RingBatch{static_cast<std::uint32_t>(commands.size()), 0};
  if (open_record_ == nullptr) std::memcpy(batch->body(), commands.data(), commands.size());
  writer_.publish(size, rewind && flights_.size() == 1);
  open_record_ = nullptr;
  batch_.start(staging_);
}

void RingRoute::push(bool awaited) { dispatch(awaited); }

int RingRoute::harvest() {
  int count = 0;
  for (std::span<std::byte> record; !(record = harvested_.peek()).empty(); ++count) {
    RingBatch& batch = RingBatch::in(record);
    if (batch.done.load(std::memory_order_acquire) == 0) break;
    const Flight& flight = flights_.front();
    if (flight.result_bytes > 0) {
      results_.deliver(batch.body() + batch.command_bytes, flight.result_bytes, Status::ok);
    }
    completed_.commands = flight.completes;
    flights_.pop_front();
    harvested_.pop();
    harvested_.release();
    if (flights_.empty()) return count + 1;
  }
  return count;
}

int RingRoute::advance() {
  if (flights_.empty()) return 0;
  if (const int count = harvest(); count > 0) {
    idle_polls_ = 0;
    return count;
  }
  if (!engine_.patient() && (neighbour_absent() || patience_is_over())) claim_back();
  return 0;
}

bool RingRoute::neighbour_absent() {
  if (absent_) absent_ = state_.pulse.load(std::memory_order_relaxed) == last_pulse_;
  return absent_;
}

bool RingRoute::patience_is_over() {
  // Waiting would give the core away, which takes longer than a command or two.
  if (mca::oversubscribed() && flights_.size() == 1 &&
      flights_.front().nanoseconds_to_claim < least_patience)
    return true;
  // The clock costs as much as several polls. A poll that yields the core is slow anyway.
  const unsigned polls_per_look = mca::oversubscribed() ? 1 : 32;
  if (++idle_polls_ % polls_per_look != 0) return false;
  const std::uint64_t now = mca::now();
  if (idle_polls_ == polls_per_look) waiting_since_ = now;
  // Waiting as long as the work would take here costs at most twice the better choice.
  return now - waiting_since_ > least_patience + flights_.front().nanoseconds_to_claim;
}

void RingRoute::claim_back() {
  idle_polls_ = 0;
  shm::RingReader reader{writer_.ring()};
  ReadingTurn turn{reader};
  if (!turn.held()) return;
  // One at a time, since the neighbour does the rest faster if it has come back by then.
  const int claimed = turn.perform_records(1, [this](RingBatch& batch) {
    if (batch.command_bytes == RingBatch::assist) return;  // The copy was finished without it.
    for (BatchReader commands = batch.reader(); !commands.done();) {
      perform(commands.take(), *this);
      counters::claimed_back.add();
    }
  });
  if (claimed == 0 || absent_) return;
  absent_ = true;
  last_pulse_ = state_.pulse.load(std::memory_order_relaxed);
}

void RingRoute::read(Cursor& local, Cursor& target, std::size_t bytes) {
  if (!neighbour_.read(local, target, bytes)) lost(neighbour_);
}

void RingRoute::write(Cursor& target, Cursor& local, std::size_t bytes) {
  if (!neighbour_.write(target, local, bytes)) lost(neighbour_);
}

}  // namespace godwit::rma
