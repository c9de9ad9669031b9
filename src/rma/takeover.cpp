#include "takeover.hpp"

#include "counters.hpp"
#include "engine.hpp"
#include "window.hpp"

namespace godwit::rma {
namespace {

using Kind = net::Transfer::Kind;

std::uint64_t exchange(Engine& engine, RemoteRef word, const Piece& element) {
  const Reduction reduction = element.effect.reduction;
  if (reduction.op == Op::no_op) return engine.fetch_add(word, 0);
  const auto operand = load<std::uint64_t>(element.source);
  if (reduction.op == Op::compare_swap) {
    return engine.compare_swap(word, load<std::uint64_t>(element.source + 8), operand);
  }
  if (reduction.is_integer_sum()) return engine.fetch_add(word, operand);
  for (std::uint64_t guess = 0;;) {
    std::uint64_t next = guess;
    reduction.kernel()(reinterpret_cast<std::byte*>(&next), element.source, 8);
    const std::uint64_t seen = engine.compare_swap(word, guess, next);
    if (seen == guess) return seen;
    guess = seen;
  }
}

/// One target's window, reached by transfers that are over when each call returns.
class AdapterMemory final : public FarMemory {
 public:
  AdapterMemory(Engine& engine, Target& target, RemoteRef ranges)
      : engine_{engine}, target_{target}, ranges_{ranges} {}

  void read(Cursor& local, Cursor& target, std::size_t bytes) override {
    move(Kind::get, local, target, bytes);
  }
  void write(Cursor& target, Cursor& local, std::size_t bytes) override {
    move(Kind::put, local, target, bytes);
  }

  /// The adapter has one word for all stripes.
  void lock(RangeLocks::Mask mask) override {
    mca::Backoff backoff;
    for (std::uint64_t free = 0;; backoff.pause()) {
      const std::uint64_t seen = engine_.compare_swap(adapter_word(), free, free + 1);
      if (seen == free) break;
      free = round_up(seen, 2);
    }
    // A processor that takes a stripe or a seat from now on sees the word and steps back.
    std::array<std::byte, offsetof(RangeLocks, adapter)> locks;
    constexpr std::uint64_t seats = ((std::uint64_t{1} << RangeLocks::seat_count) - 1)
                                    << RangeLocks::stripe_count;
    for (std::uint64_t awaited = mask | seats; awaited != 0;) {
      engine_.transfer({Kind::get, ranges_, locks.data(), locks.size()});
      for (std::uint64_t rest = awaited; rest != 0; rest &= rest - 1) {
        const int index = std::countr_zero(rest);
        if (load<std::uint64_t>(&locks[index * sizeof(RangeLocks::Lock)]) % 2 == 0)
          awaited ^= std::uint64_t{1} << index;
      }
      if (awaited != 0) backoff.pause();
    }
  }
  void unlock(RangeLocks::Mask /*mask*/) override { engine_.fetch_add(adapter_word(), 1); }

  /// Eight-byte elements, each by the adapter's atomics where it is aligned.
  void accumulate_elements(const Operation& operation) {
    const Piece whole = operation.piece();
    Cursor target = operation.target.cursor();
    for (std::size_t done = 0; done < whole.bytes; done += 8) {
      const Piece element{whole.effect, 8, target.take(8).address,
                          whole.source + whole.effect.source_bytes(done),
                          whole.result + whole.effect.result_bytes(done)};
      const Span& span = *target_.window->span_at(target_, element.target);
      if (element.target % 8 != 0 || !span.holds(element.target, 8)) {
        perform(Operation::of(element), *this);
        continue;
      }
      update_by_adapter(engine_, span.at(element.target), element);
    }
  }

 private:
  [[nodiscard]] RemoteRef adapter_word() const { return ranges_ + offsetof(RangeLocks, adapter); }

  void move(Kind kind, Cursor& local, Cursor& target, std::size_t bytes) {
    Engine::Transfers transfers{engine_};
    for_each_block_pair(local, target, bytes, [&](Address here, Address there, std::size_t length) {
      for (const Address end = there + length; there < end;) {  // It may cross into another region.
        const Span& span = *target_.window->span_at(target_, there);
        const std::size_t part = std::min(end, span.start + span.size) - there;
        transfers.post({kind, span.at(there), pointer_to(here), part});
        here += part;
        there += part;
      }
    });
    transfers.wait();
  }

  Engine& engine_;
  Target& target_;
  RemoteRef ranges_;
};

}  // namespace

void update_by_adapter(Engine& engine, RemoteRef word, const Piece& element) {
  const std::uint64_t old = exchange(engine, word, element);
  if (element.effect.has_result()) store(element.result, old);
  counters::nic_atomic.add();
}

Revocation revoke_batches(Engine& engine, ProcessId target) {
  // The target notes a batch and then reads the generation; the origin raises the generation and
  // then reads the note. So at least one of them sees what the other did.
  const std::size_t word =
      offsetof(ProcessState, generations) + 8 * ProcessState::generation_of(mca::self());
  Revocation revocation{engine.fetch_add(engine.reach_state(target) + word, 1) + 1, 0};
  if (const auto note = engine.find_locator(target, keys::contact(mca::self()))) {
    // A get is not promised to be atomic, so it is repeated until it reads the same twice.
    const RemoteRef place = engine.pool().reach(*note);
    for (std::uint64_t before = UINT64_MAX; before != revocation.last_taken_up;) {
      before = revocation.last_taken_up;
      engine.transfer({Kind::get, place, &revocation.last_taken_up, 8});
    }
  }
  return revocation;
}

Status take_over(Engine& engine, ProcessId process, BatchReader commands,
                 std::span<Target* const> targets) {
  Status status = Status::ok;
  const Target* checked = nullptr;
  for (Target* target : targets) {
    Window& window = *target->window;
    const Operation operation = commands.take();
    if (std::exchange(checked, target) != target) window.refresh_regions(*target);
    if (!window.covers(*target, operation)) {
      status = Status::out_of_range;
      continue;
    }
    AdapterMemory memory{engine, *target,
                         engine.reach_state(process) + offsetof(ProcessState, ranges)};
    if (window.uses_adapter_atomics(operation.effect)) {
      memory.accumulate_elements(operation);
    } else {
      perform(operation, memory);
      counters::taken_over.add();
    }
  }
  return status;
}

}  // namespace godwit::rma
