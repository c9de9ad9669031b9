// Epochs that need nothing from the target: lock and lock_all.
#include "window.hpp"

namespace godwit::rma {

/// A target's lock words, in the window's one atomic domain: where the adapter's atomics do not mix
/// with the processor's, neighbours and the owner go through the adapter too.
class Window::LockAccess {
 public:
  LockAccess(Window& window, Target& target) : engine_{window.engine_}, target_{target} {
    if (target.mapped_lock == nullptr && !target.remote_lock) [[unlikely]] {
      find(window);
    }
  }

  std::uint64_t fetch_add(LockWord word, std::uint64_t operand) {
    return target_.mapped_lock != nullptr ? target_.mapped_lock->fetch_add(word, operand)
                                          : engine_.fetch_add(remote(word), operand);
  }
  std::uint64_t compare_swap(LockWord word, std::uint64_t expected, std::uint64_t desired) {
    return target_.mapped_lock != nullptr
               ? target_.mapped_lock->compare_swap(word, expected, desired)
               : engine_.compare_swap(remote(word), expected, desired);
  }
  std::uint64_t read(LockWord word) {
    return target_.mapped_lock != nullptr ? target_.mapped_lock->read(word) : fetch_add(word, 0);
  }

  /// The holder may need this rank to serve it. Across a network, attempts grow further apart.
  void pause(unsigned attempt, std::uint64_t ahead) {
    if (target_.mapped_lock != nullptr) {
      unsigned looks = 0;
      return engine_.wait(attempt % 64 == 63, [&looks] { return looks++ > 0; });
    }
    const std::uint64_t end = mca::now() + (ahead + 1) * (1000U << std::min(attempt, 7U));
    engine_.wait(true, [end] { return mca::now() >= end; });
  }

  [[nodiscard]] RemoteRef remote(LockWord word) const {
    counters::lock_updates.add();
    return *target_.remote_lock + 8 * static_cast<std::size_t>(word);
  }

 private:
  [[gnu::noinline]] void find(Window& window) {
    window.describe(target_);
    const net::Locator locks =
        engine_.find_locator(target_.lock_owner, keys::locks(window.id())).value();
    const std::size_t offset = target_.lock_index * sizeof(LockWords);
    const bool by_processor =
        !window.plan_.distant ||
        (engine_.atomics_mix() && (locks.owner == mca::self() || shm::reaches(locks.owner)));
    if (by_processor) {
      target_.mapped_lock = reinterpret_cast<LockWords*>(net::ExposedPool::map(locks) + offset);
    } else {
      target_.remote_lock = engine_.pool().reach(locks) + offset;
    }
  }

  Engine& engine_;
  Target& target_;
};

void Window::acquire(Target& target, Hold hold) {
  if (hold != Hold::unchecked) {
    target.hold = Hold::acquiring;
    LockAccess words{*this, target};
    WindowLock lock{words};
    hold == Hold::exclusive ? lock.lock_exclusive() : lock.lock_shared();
  }
  target.hold = hold;
  target.open.store(true, std::memory_order_release);
}

bool Window::unlocks_by_command(const Target& target) const {
  return target.hold > Hold::unchecked && target.mapped_lock == nullptr && !engine_.offloaded() &&
         engine_.atomics_mix();
}

/// The release follows the epoch's commands, and so needs no round trip of its own.
void Window::add_unlock_command(Target& target) {
  Route& way = route(target);
  engine_.wait(true,
               [&] { return way.backlog() == 0 && way.reached({0, target.issued.transfers}); });
  const bool exclusive = std::exchange(target.hold, Hold::unchecked) == Hold::exclusive;
  engine_.network_route(target.process)
      .add_unlock(LockAccess{*this, target}.remote(LockWord::state),
                  WindowLock<LockAccess>::release(exclusive));
  note_issued(target, false);
}

void Window::release(Target& target, Engine::Transfers& releases) {
  if (target.hold != Hold::unchecked && target.mapped_lock != nullptr)
    return release_mapped(target);
  target.open.store(false, std::memory_order_relaxed);
  if (unlocks_by_command(target)) {
    // It needs no answer, but it must be on its way before the program leaves MPI.
    add_unlock_command(target);
    target.route->push(false);
    const Endpoint& owner = target.remote_lock->memory().owner();
    engine_.wait(true, [&] { return !engine_.channel()->backlogged(owner); });
  }
  const Hold hold = std::exchange(target.hold, Hold::none);
  const std::uint64_t operand = WindowLock<LockAccess>::release(hold == Hold::exclusive);
  order_stores_before_loads();
  if (hold == Hold::unchecked) return;
  releases.post({net::Transfer::Kind::fetch_add, LockAccess{*this, target}.remote(LockWord::state),
                 nullptr, 8, nullptr, operand});
}

void Window::release(std::span<Target* const> targets) {
  Engine::Transfers releases{engine_};
  for (Target* target : targets) {
    if (target->hold > Hold::acquiring) release(*target, releases);
  }
  releases.wait();
}

Status Window::lock(int rank, Hold hold) {
  if (!is_rank(rank)) return Status::bad_rank;
  const std::scoped_lock lock{engine_.mutex};
  Target& other = target(rank);
  if ((!may_begin_epoch() && epoch_ != Epoch::lock) || other.hold != Hold::none)
    return Status::bad_epoch;
  set_epoch(Epoch::lock, false);
  ++locks_held_;
  acquire(other, hold);
  return Status::ok;
}

Status Window::unlock(int rank) {
  if (!is_rank(rank)) return Status::bad_rank;
  const std::scoped_lock lock{engine_.mutex};
  Target* other = targets_.find(rank);
  if (epoch_ != Epoch::lock || other == nullptr || !other->open) return Status::bad_epoch;
  if (other->dirty && unlocks_by_command(*other)) add_unlock_command(*other);
  const Status status = other->dirty ? finish_operations(*other, Until::complete) : Status::ok;
  release({&other, 1});
  if (--locks_held_ == 0) set_epoch(Epoch::none, false);
  return status;
}

Status Window::lock_all(bool unchecked) {
  const std::scoped_lock lock{engine_.mutex};
  if (!may_begin_epoch()) return Status::bad_epoch;
  set_epoch(Epoch::lock_all, unchecked || !plan_.distant);
  if (unchecked) return Status::ok;
  if (!plan_.distant) {
    acquire_every_lock();
    return Status::ok;
  }
  // Across nodes each lock is taken by the first operation that needs it. Memory that the program
  // can load and store is locked now.
  target(plan_.rank).queried = true;
  for (std::size_t index = 0; index < targets_.all().size(); ++index) {
    if (Target& other = *targets_.all()[index]; other.queried) std::ignore = admit(other);
  }
  return Status::ok;
}

/// Waits for one lock while holding none, so it cannot deadlock with a rank that takes several.
void Window::acquire_every_lock() {
  for (int rank = 0; rank < plan_.size; ++rank) epoch_targets_.push_back(&target(rank));
  for (Target* busy = nullptr;;) {
    if (busy != nullptr) acquire(*busy, Hold::shared);
    const auto refused = std::ranges::find_if(epoch_targets_, [&](Target* other) {
      LockAccess words{*this, *other};
      if (other != busy && !WindowLock{words}.try_lock_shared(busy != nullptr)) return true;
      other->hold = Hold::shared;
      return false;
    });
    if (refused == epoch_targets_.end()) return;
    busy = *refused;
    release(epoch_targets_);
  }
}

Status Window::unlock_all() {
  const std::scoped_lock lock{engine_.mutex};
  if (epoch_ != Epoch::lock_all) return Status::bad_epoch;
  if (!plan_.distant && dirty_.empty() && !epoch_targets_.empty()) {
    for (Target* other : epoch_targets_) release_mapped(*other);
    epoch_targets_.clear();
    set_epoch(Epoch::none, false);
    return Status::ok;
  }
  for (Target* other : epoch_targets_) {
    if (other->dirty && unlocks_by_command(*other)) add_unlock_command(*other);
  }
  const Status status = finish_operations(Until::complete);
  if (epoch_targets_.empty()) order_stores_before_loads();
  release(epoch_targets_);
  epoch_targets_.clear();
  set_epoch(Epoch::none, false);
  return status;
}

/// A program that frees a window inside an epoch is wrong, but runs on stock Open MPI.
Status Window::release_all() {
  const Status status = finish_operations(Until::complete);
  for (std::size_t index = 0; index < targets_.all().size(); ++index) {
    Target* other = targets_.all()[index].get();
    release({&other, 1});
  }
  std::ignore = finish_operations(Until::complete);
  return status;
}

}  // namespace godwit::rma
