// Epochs in which the target takes part: fence, and post, start, complete and wait.
#include "window.hpp"

namespace godwit::rma {

void Window::signal(Target& target, Signal::Kind kind, int value) {
  const Signal message{id(), kind, value};
  if (target.rank == plan_.rank) return receive(message);
  counters::signals.add();
  if (!target.near && target.dirty && !engine_.offloaded()) {
    return engine_.network_route(target.process).push_with(message);
  }
  if (!target.near)
    return engine_.send_signal(engine_.channel()->endpoint(target.process), message);
  if (target.outbox == nullptr) target.outbox = &engine_.rings().outbox(target.process);
  engine_.rings().send(*target.outbox, message);
}

void Window::receive(const Signal& signal) {
  switch (signal.kind) {
    case Signal::Kind::barrier: ++arrivals_[signal.value]; break;
    case Signal::Kind::post: ++target(signal.value).posts; break;
    case Signal::Kind::complete: --completes_awaited_; break;
  }
}

/// By dissemination: in round k each rank tells the one 2^k further on.
void Window::barrier() {
  int round = 0;
  for (std::int64_t distance = 1; distance < plan_.size; distance *= 2, ++round) {
    signal(target(static_cast<int>((plan_.rank + distance) % plan_.size)), Signal::Kind::barrier,
           round);
    engine_.wait(plan_.distant, [&] { return arrivals_[round] > 0; });
    --arrivals_[round];
  }
}

Status Window::fence(FenceAssertions assertions) {
  const std::scoped_lock lock{engine_.mutex};
  if (!may_begin_epoch() || exposed_) return Status::bad_epoch;
  const Engine::Patience patience{engine_};
  const bool meets = !assertions.none_before || !assertions.none_after;
  // Commands need only arrive before the barrier's signal if nothing of the next epoch can overtake
  // them: no third rank, no RDMA, and no block that lands while another thread holds the lock.
  const bool signal_follows = meets && plan_.size == 2 && plan_.distant && !plan_.threads &&
                              !engine_.channel()->abilities().rdma &&
                              !target(1 - plan_.rank).near && !target(plan_.rank).dirty;
  const Status status = finish_operations(signal_follows ? Until::buffers_free : Until::complete);
  if (meets) barrier();
  set_epoch(assertions.none_after ? Epoch::none : Epoch::fence, !assertions.none_after);
  return status;
}

Status Window::post(std::span<const int> origins, bool unchecked) {
  const std::scoped_lock lock{engine_.mutex};
  if (exposed_) return Status::bad_epoch;
  exposed_ = true;
  completes_awaited_ += std::ssize(origins);
  if (unchecked) return Status::ok;
  for (const int rank : origins) signal(target(rank), Signal::Kind::post, plan_.rank);
  return Status::ok;
}

Status Window::start(std::span<const int> targets, bool unchecked) {
  const std::scoped_lock lock{engine_.mutex};
  if (!may_begin_epoch()) return Status::bad_epoch;
  set_epoch(Epoch::start, false);
  for (const int rank : targets) {
    Target& other = *epoch_targets_.emplace_back(&target(rank));
    other.in_start_group = true;
    // Otherwise the first operation on each target waits for its post.
    other.open.store(unchecked, std::memory_order_release);
  }
  return Status::ok;
}

void Window::take_post(Target& target) {
  engine_.wait(!target.near, [&target] { return target.open || target.posts > 0; });
  if (target.open) return;
  --target.posts;
  target.open.store(true, std::memory_order_release);
}

/// Waits for the rank's post, if it is in the group.
Target* Window::find_posted(int rank) {
  const std::scoped_lock lock{engine_.mutex};
  if (Target* other = targets_.find(rank); other != nullptr && other->in_start_group)
    take_post(*other);
  return find_open(rank);
}

Status Window::complete() {
  const std::scoped_lock lock{engine_.mutex};
  if (epoch_ != Epoch::start) return Status::bad_epoch;
  // Where the signal cannot overtake the commands, it follows them without a round trip between.
  auto until = [this](const Target& other) {
    const bool ordered = other.near ? !by_network(other) : !engine_.offloaded();
    return ordered ? Until::buffers_free : Until::complete;
  };
  for (const Target* other : epoch_targets_) {
    // Over a network without RDMA, the last batch waits to travel with the signal.
    const bool awaited = until(*other) == Until::complete;
    if (other->dirty && (awaited || other->near)) other->route->push(awaited);
  }
  Status first_failure = Status::ok;
  for (Target* other : epoch_targets_) {
    take_post(*other);
    const Status status = finish_operations(*other, until(*other));
    if (first_failure == Status::ok) first_failure = status;
    if (other->dirty && other->near) other->route->push(false);
    signal(*other, Signal::Kind::complete, 0);
    other->in_start_group = false;
    other->open.store(false, std::memory_order_relaxed);
  }
  epoch_targets_.clear();
  set_epoch(Epoch::none, false);
  return first_failure;
}

Status Window::end_exposure(bool block, bool& ended) {
  const std::scoped_lock lock{engine_.mutex};
  if (!exposed_) return Status::bad_epoch;
  auto all_complete = [this] { return completes_awaited_ <= 0; };
  if (block) {
    engine_.wait(plan_.distant, all_complete);
  } else if (!all_complete()) {
    engine_.poll();
  }
  ended = all_complete();
  if (!ended) return Status::ok;
  engine_.serve_all_neighbours();  // Their commands came before their signals.
  exposed_ = false;
  return Status::ok;
}

}  // namespace godwit::rma
