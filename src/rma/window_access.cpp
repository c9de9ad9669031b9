// Starting operations and waiting for them.
#include "takeover.hpp"
#include "window.hpp"

namespace godwit::rma {
namespace {

/// Beyond this many operations that wait for room, a call without a request waits too.
constexpr std::uint64_t longest_backlog = 1024;

}  // namespace

Route& Window::route(Target& target) {
  if (target.route == nullptr) {
    target.route = by_network(target) ? static_cast<Route*>(&engine_.network_route(target.process))
                                      : &engine_.ring_route(target.process);
  }
  return *target.route;
}

void Window::note_issued(Target& target, bool buffers_in_use) {
  target.issued = target.route->issued();
  if (buffers_in_use) target.buffers_free = target.issued;
  target.dirty.store(true, std::memory_order_relaxed);
  if (target.listed) return;
  dirty_.push_back(&target);
  target.listed = true;
  any_dirty_.store(true, std::memory_order_relaxed);
}

void Window::note_recent(Target& target) {
  if (target.ranges == nullptr || mca::multithreaded()) return;
  recent_[static_cast<unsigned>(target.rank) % recent_.size()] = &target;
}

bool Window::try_access(int rank, std::ptrdiff_t displacement, Piece& piece, bool at_once) {
  Target* target = find_open(rank);
  if (target == nullptr && epoch_ == Epoch::start) target = find_posted(rank);
  if (target == nullptr || !place(*target, displacement, piece)) return false;
  if (!target->span.mapped) {
    if (engine_.offloaded() && target->span.remote != nullptr)
      return !at_once && try_adapter(*target, piece);
    return !(at_once && piece.effect.has_result()) && try_route(*target, piece);
  }
  // An accumulate must not overtake one that has gone by the route.
  if (piece.effect.atomic() &&
      (target->ranges == nullptr || target->dirty.load(std::memory_order_acquire)))
    return false;
  note_recent(*target);
  counters::Tally::step(counters::tally().mapped);
  perform(piece, target->span.shift, target->ranges);
  return true;
}

bool Window::try_route(Target& target, const Piece& piece) {
  const std::scoped_lock lock{engine_.mutex};
  if (target.route == nullptr || !target.route->try_add(piece)) return false;
  note_issued(target, piece.effect.has_result());
  return true;
}

bool Window::try_adapter(Target& target, const Piece& piece) {
  const std::scoped_lock lock{engine_.mutex};
  if (target.route == nullptr || dynamic()) return false;
  auto& way = static_cast<NetworkRoute&>(*target.route);
  const RemoteRef place = target.span.at(piece.target);
  if (!piece.effect.atomic()) {
    way.transfer(place, piece);
    note_issued(target, true);
    return true;
  }
  // It must not overtake an accumulate that still waits in a batch.
  if (!uses_adapter_atomics(piece.effect) || piece.bytes != 8 || piece.target % 8 != 0 ||
      !way.reached({way.issued().commands, 0})) {
    return false;
  }
  update_by_adapter(engine_, place, piece);
  return true;
}

Status Window::admit(Target& target) {
  if (!all_open_ && !target.open) {
    if (epoch_ == Epoch::start && target.in_start_group) {
      take_post(target);
    } else if (epoch_ != Epoch::lock_all) {
      return Status::bad_epoch;
    } else if (target.hold == Hold::none) {
      epoch_targets_.push_back(&target);
      acquire(target, Hold::shared);
    } else {
      engine_.wait(true, [&target] { return target.hold != Hold::acquiring; });
    }
  }
  describe(target);
  return Status::ok;
}

/// The one span that holds all that the operation touches, if there is one.
const Span* Window::locate(Target& target, const Operation& operation, bool has_request) {
  // A distant target checks its commands itself. Only a key needs checking here.
  if (dynamic() &&
      (target.near ||
       engine_.network_route(target.process).prefers_transfers(operation, true, has_request))) {
    refresh_regions(target);
  }
  const Address low = operation.target.low();
  const Span* span = span_at(target, low);
  if (span == nullptr || !span->holds(low, operation.target.high() - low)) return nullptr;
  if (dynamic() && target.near && !mca::multithreaded()) {
    target.span = *span;
    target.span_detaches = target.detaches_seen;
  }
  return span;
}

Status Window::access(int rank, std::ptrdiff_t displacement, Operation& operation,
                      Request* request) {
  if (!is_rank(rank)) return Status::bad_rank;
  std::unique_lock lock{engine_.mutex};
  Target& other = target(rank);
  if (const Status status = admit(other); status != Status::ok) return status;
  if (operation.bytes == 0 || (operation.effect.only_reads() && !operation.effect.has_result())) {
    finish(request, Status::ok);
    return Status::ok;
  }
  std::ptrdiff_t offset = 0;
  if (__builtin_mul_overflow(displacement, other.unit, &offset)) return Status::out_of_range;
  operation.target.address = other.base + offset;
  const Span* found = locate(other, operation, request != nullptr);
  if (found == nullptr && !covers(other, operation)) return Status::out_of_range;
  // A rank's own memory is all within reach, whichever regions it lies in.
  const Span span = found != nullptr ? *found : Span{.mapped = rank == plan_.rank};

  if (span.mapped && (!operation.effect.atomic() || other.ranges != nullptr)) {
    const Status earlier = operation.effect.atomic() && other.dirty
                               ? finish_operations(other, Until::complete)
                               : Status::ok;
    if (earlier != Status::ok) return earlier;
    note_recent(other);
    counters::Tally::step(counters::tally().mapped);
    if (!try_copy_together(other, span, operation)) {
      RangeLocks& ranges =
          other.ranges != nullptr ? *other.ranges : engine_.map_state(mca::self()).ranges;
      lock.unlock();
      perform(operation, span.shift, ranges);
    }
    finish(request, Status::ok);
    return Status::ok;
  }
  Route& way = route(other);
  note_issued(other, way.submit(other, found != nullptr ? &span : nullptr, operation, request));
  if (request == nullptr) engine_.wait(true, [&way] { return way.backlog() <= longest_backlog; });
  return Status::ok;
}

bool Window::try_copy_together(Target& target, const Span& span, const Operation& operation) {
  if (operation.bytes <= largest_quick || operation.effect.atomic() || !operation.contiguous() ||
      target.rank == plan_.rank || by_network(target) || mca::multithreaded() ||
      mca::oversubscribed()) {
    return false;
  }
  const Piece piece = operation.piece();
  engine_.ring_route(target.process).copy_mapped(piece, pointer_to(piece.target + span.shift));
  return true;
}

Status Window::finish_operations(Target& target, Until until) {
  if (!target.dirty) return Status::ok;
  Route& way = *target.route;
  const Ticket ticket = until == Until::complete ? target.issued : target.buffers_free;
  if (!way.reached(ticket)) {
    way.push(true);
    if (engine_.offloaded()) engine_.channel()->drive();
    engine_.wait(by_network(target), [&] { return way.reached(ticket); });
  }
  // Release pairs with the acquire of a thread whose flush finds nothing to do, for the results.
  if (way.reached(target.issued)) target.dirty.store(false, std::memory_order_release);
  return way.take_status();
}

Status Window::finish_operations(Until until) {
  if (dirty_.empty()) return Status::ok;
  // Other threads may change the list during a wait, so with threads it is copied.
  const std::vector<Target*> copy = mca::multithreaded() ? dirty_ : std::vector<Target*>{};
  const std::vector<Target*>& targets = copy.empty() ? dirty_ : copy;
  for (Target* target : targets) {
    if (!target->route->reached(until == Until::complete ? target->issued : target->buffers_free))
      target->route->push(true);
  }
  Status first_failure = Status::ok;
  for (Target* target : targets) {
    const Status status = finish_operations(*target, until);
    if (first_failure == Status::ok) first_failure = status;
  }
  std::erase_if(dirty_, [](Target* target) { return !(target->listed = target->dirty); });
  any_dirty_.store(!dirty_.empty(), std::memory_order_release);
  return first_failure;
}

void Window::serve_neighbours() {
  if (plan_.flavor == Flavor::shared || plan_.flavor == Flavor::allocated ||
      !engine_.mutex.try_lock())
    return;
  const std::unique_lock lock{engine_.mutex, std::adopt_lock};
  engine_.serve_neighbours();
}

Status Window::flush(int rank, Until until) {
  if (!is_rank(rank)) return Status::bad_rank;
  const std::scoped_lock lock{engine_.mutex};
  Target* other = targets_.find(rank);
  const bool in_epoch = all_open_ || epoch_ == Epoch::lock_all ||
                        (other != nullptr && (other->open || other->in_start_group));
  if (!in_epoch) return Status::bad_epoch;
  return other != nullptr ? finish_operations(*other, until) : Status::ok;
}

Status Window::flush_all(Until until) {
  const std::scoped_lock lock{engine_.mutex};
  return epoch_ == Epoch::none ? Status::bad_epoch : finish_operations(until);
}

}  // namespace godwit::rma
