#include "network_route.hpp"

#include "counters.hpp"
#include "engine.hpp"
#include "godwit/mca/setting.hpp"
#include "takeover.hpp"
#include "window.hpp"

namespace godwit::rma {
namespace {

constexpr std::size_t largest_batch = 64 * KiB;
/// Commands and results that may be under way to one target.
constexpr std::size_t most_in_flight = 2 * MiB;
/// From here on the copy into a batch costs more than a transfer of its own.
constexpr std::size_t large_transfer = 32 * KiB;
constexpr std::size_t large_block = 8 * KiB;

}  // namespace

NetworkRoute::NetworkRoute(Engine& engine, ProcessId process)
    : Route{engine},
      channel_{*engine.channel()},
      endpoint_{channel_.endpoint(process)},
      offloaded_{channel_.abilities().offloaded} {
  counter_ = &counters::message;
  // With RDMA each command needs a record of its target, which try_add does not make.
  if (!offloaded_) largest_quick_ = large_block;
}

bool NetworkRoute::prefers_transfers(const Operation& operation, bool dynamic,
                                     bool has_request) const {
  if (operation.effect.atomic()) return false;
  if (operation.contiguous()) {
    // A dynamic window's key must be checked first, which takes a round trip of its own.
    return operation.bytes >= large_transfer ||
           (!dynamic && (offloaded_ || (has_request && channel_.abilities().rdma)));
  }
  if (!offloaded_ || operation.bytes < large_transfer) return false;
  const Buffer& local =
      operation.effect.action == Action::put ? operation.source : operation.result;
  return local.cursor().take(large_block).length == large_block &&
         operation.target.cursor().take(large_block).length == large_block;
}

bool NetworkRoute::submit(Target& target, const Span* span, const Operation& operation,
                          Request* request) {
  stay_awake();
  const Window& window = *target.window;
  const bool exposed = span == nullptr || span->remote != nullptr;
  if (span != nullptr && exposed &&
      prefers_transfers(operation, window.dynamic(), request != nullptr)) {
    transfer(*span, operation, request);
    return true;
  }
  count_command();
  const bool fetches = operation.effect.has_result();
  if (fetches) results_.push(operation, std::exchange(request, nullptr));
  ++issued_.commands;
  const bool by_adapter = window.uses_adapter_atomics(operation.effect);
  Remainder rest{operation, window.dynamic() ? window.id() : 0};
  if (backlog_.empty() && encode(rest, target, exposed, by_adapter)) {
    finish(request, Status::ok);
    return fetches;
  }
  largest_quick_ = 0;
  Waiting& waiting = backlog_.emplace_back(rest, &target, request, exposed, by_adapter,
                                           LayoutHold{operation.target.layout},
                                           LayoutHold{operation.source.layout});
  // The source of a compare-and-swap is a temporary, and other atomics' often are.
  if (const std::size_t bytes = rest.effect.source_bytes(rest.bytes);
      bytes <= waiting.small_source.size()) {
    pack(rest.source, waiting.small_source.data(), bytes);
    waiting.rest.source = Buffer::of_bytes(waiting.small_source.data(), bytes).cursor();
  }
  return true;
}

NetworkRoute::Transferring& NetworkRoute::begin_transfer(Request* request) {
  counters::rdma.add();
  ++issued_.transfers;
  return transfers_.emplace_back(*this, request);
}

void NetworkRoute::transfer(RemoteRef place, const Piece& piece, Request* request) {
  const bool put = piece.effect.action == Action::put;
  channel_.post({put ? net::Transfer::Kind::put : net::Transfer::Kind::get, place,
                 put ? const_cast<std::byte*>(piece.source) : piece.result, piece.bytes,
                 &begin_transfer(request)});
}

void NetworkRoute::transfer(const Span& span, const Operation& operation, Request* request) {
  if (operation.contiguous())
    return transfer(span.at(operation.target.low()), operation.piece(), request);
  const bool put = operation.effect.action == Action::put;
  const auto kind = put ? net::Transfer::Kind::put : net::Transfer::Kind::get;
  const Buffer& buffer = put ? operation.source : operation.result;
  Transferring& whole = begin_transfer(request);
  Cursor local = buffer.cursor();
  Cursor target = operation.target.cursor();
  for_each_block_pair(local, target, operation.bytes,
                      [&](Address here, Address there, std::size_t bytes) {
                        ++whole.parts;
                        channel_.post({kind, span.at(there), pointer_to(here), bytes, &whole});
                      });
  whole.complete(Status::ok);
}

void NetworkRoute::add_unlock(RemoteRef word, std::uint64_t operand) {
  stay_awake();
  prepare_staging();
  const Piece piece{{Action::put}, sizeof operand, word.address(), bytes_of(operand).data()};
  while (!batch_.add(piece, Command::unlocks)) dispatch(false);
  encoded_ = ++issued_.commands;
}

void NetworkRoute::Transferring::complete(Status outcome) {
  if (outcome != Status::ok) status = outcome;
  if (--parts > 0) return;
  finish(request, status);
  route.fail(status);
  for (NetworkRoute& owner = route;
       !owner.transfers_.empty() && owner.transfers_.front().parts == 0;) {
    owner.transfers_.pop_front();
    ++owner.completed_.transfers;
  }
}

void NetworkRoute::prepare_staging() {
  if (!staging_.empty()) return;
  const std::size_t size = std::min(
      largest_batch, channel_.largest_message(endpoint_) - sizeof(Envelope) - sizeof(Signal));
  staging_memory_ = std::make_unique_for_overwrite<std::byte[]>(size);
  staging_ = {staging_memory_.get(), size};
  batch_.start(staging_);
}

bool NetworkRoute::encode(Remainder& rest, Target& target, bool exposed, bool by_adapter) {
  prepare_staging();
  if (by_adapter != open_.own) dispatch(false);
  while (rest.bytes > 0) {
    if (batch_.empty() && bytes_in_flight_ >= most_in_flight) return false;
    if (!batch_.add(rest)) {
      dispatch(false);
      continue;
    }
    open_.own = by_adapter;
    open_.can_take_over = open_.can_take_over && exposed;
    if (offloaded_) open_.targets.push_back(&target);
  }
  ++encoded_;
  return true;
}

void NetworkRoute::encode_backlog() {
  for (; !backlog_.empty(); backlog_.pop_front()) {
    Waiting& next = backlog_.front();
    if (!encode(next.rest, *next.target, next.exposed, next.by_adapter)) return;
    finish(next.request, Status::ok);
  }
  if (!offloaded_) largest_quick_ = large_block;
}

void NetworkRoute::dispatch(bool wants_answer) {
  if (batch_.empty() && !(wants_answer && unanswered_bytes_ > 0)) return;
  const net::Bytes commands = batch_.commands();
  Flight& flight = flights_.emplace_back(std::exchange(open_, {}));
  flight.size = sizeof(Envelope) + commands.size() + batch_.result_bytes();
  flight.result_bytes = batch_.result_bytes();
  flight.blocks = batch_.block_count();
  flight.completes = encoded_;
  bytes_in_flight_ += flight.size;
  if (offloaded_) {
    flight.commands.assign(commands.begin(), commands.end());
    send_held();
  } else {
    send(flight, commands, wants_answer);
  }
  batch_.start(staging_);
}

void NetworkRoute::send(Flight& flight, net::Bytes commands, bool wants_answer) {
  unanswered_bytes_ += flight.size;
  if (flight.result_bytes > 0 || unanswered_bytes_ >= most_in_flight / 4) wants_answer = true;
  if (wants_answer) unanswered_bytes_ = 0;
  flight.number = ++last_number_;
  ++sent_;
  const Envelope envelope{Envelope::Kind::batch,
                          wants_answer,
                          Status::ok,
                          signal_.has_value(),
                          static_cast<std::uint32_t>(flight.result_bytes),
                          flight.number,
                          generation_};
  const struct {
    Envelope envelope;
    Signal signal;
  } head{envelope, signal_.value_or(Signal{})};
  channel_.send(endpoint_, bytes_of(head).first(signal_ ? sizeof head : sizeof envelope), commands);
  signal_.reset();
}

void NetworkRoute::send_held() {
  // Nothing may overtake a batch that could still be refused, or that the origin is to perform.
  if (sent_ == 0) revoked_ = false;
  while (!revoked_ && sent_ < flights_.size()) {
    Flight& flight = flights_[sent_];
    if (flight.own || (absent_ && flight.can_take_over)) return;
    send(flight, flight.commands, true);
  }
}

void NetworkRoute::push(bool awaited) {
  if (completed_.commands == issued_.commands) return;
  if (awaited) awaited_ = issued_.commands;
  if (!backlog_.empty()) encode_backlog();
  dispatch(completed_.commands < awaited_);
}

void NetworkRoute::push_with(const Signal& signal) {
  if (batch_.empty()) return engine_.send_signal(endpoint_, signal);
  signal_ = signal;
  dispatch(false);
}

void NetworkRoute::retire(const std::byte* results, Status status) {
  const Flight& flight = flights_.front();
  results_.deliver(results, flight.result_bytes, status);
  fail(status);
  completed_.commands = flight.completes;
  bytes_in_flight_ -= flight.size;
  flights_.pop_front();
  waiting_since_ = 0;
}

void NetworkRoute::receive(const Envelope& envelope, net::Bytes results) {
  absent_ = false;
  if (envelope.kind == Envelope::Kind::answer) {
    // Only the last of them can have results, since a batch with results is always answered.
    for (; sent_ > 0 && flights_.front().number <= envelope.number; --sent_) {
      retire(results.data(), envelope.status);
    }
  } else if (sent_ > 0 && flights_.front().number == envelope.number) {
    sent_ = 0;  // Those behind it are of the same generation, so they are refused too.
    generation_ = std::max(generation_, envelope.generation);
    waiting_since_ = 0;
  }
  if (offloaded_) send_held();
}

int NetworkRoute::advance() {
  if (!offloaded_ || flights_.empty()) return 0;
  if (sent_ > 0 && !revoked_ && patience_is_over()) revoke();
  send_held();
  if (sent_ > 0) return 0;
  // One at a time, since the target does the rest faster if it has come back by then.
  const Flight& flight = flights_.front();
  std::vector<std::byte> results(flight.result_bytes);
  const Status status = take_over(engine_, endpoint_.process(),
                                  BatchReader{flight.commands, results.data()}, flight.targets);
  retire(results.data(), status);
  return 1;
}

bool NetworkRoute::patience_is_over() {
  if (engine_.patient() || !flights_.front().can_take_over) return false;
  const std::uint64_t now = mca::now();
  if (waiting_since_ == 0) waiting_since_ = now;
  // Each block would need a transfer of its own, so a scattered batch is worth a longer wait.
  return now - waiting_since_ >=
         1000 * (mca::settings().patience.value() + 2 * flights_.front().blocks);
}

void NetworkRoute::revoke() {
  const Revocation revocation = revoke_batches(engine_, endpoint_.process());
  generation_ = revocation.generation;
  revoked_ = true;
  // The target answers or refuses those that it has taken up. It will refuse the others, and
  // those refusals show when it is back.
  for (; sent_ > 0 && flights_[sent_ - 1].number > revocation.last_taken_up; --sent_)
    absent_ = true;
}

}  // namespace godwit::rma
