// How a window shows itself to other ranks, and learns about them on first contact.
#include "window.hpp"

#include <sys/mman.h>

#include "godwit/mca/message.hpp"

namespace godwit::rma {
namespace {

/// The window's ranks on this node.
struct Neighbourhood {
  ProcessId first = mca::self();
  std::size_t count = 0;
  std::size_t own_index = 0;
};

Neighbourhood neighbourhood_of(const WindowPlan& plan) {
  Neighbourhood found;
  for (int rank = 0; rank < plan.size; ++rank) {
    const ProcessId process = plan.process_of(rank);
    if (rank != plan.rank && !mca::is_neighbour(process)) continue;
    if (found.count == 0) found.first = process;
    if (rank == plan.rank) found.own_index = found.count;
    ++found.count;
  }
  return found;
}

}  // namespace

Window::Window(Engine& engine, WindowPlan plan) : engine_{engine}, plan_{std::move(plan)} {
  const std::scoped_lock lock{engine_.mutex};
  try {
    publish();
    engine_.add(*this);
  } catch (...) {
    withdraw();
    throw;
  }
}

Window::~Window() {
  const std::scoped_lock lock{engine_.mutex};
  engine_.remove(*this);
  withdraw();
}

void Window::publish() {
  // An adapter serves the locks of a whole node through its first rank. Without one they would
  // depend on that rank's being in MPI, so each rank keeps its own.
  const Neighbourhood lock_users =
      plan_.distant && engine_.offloaded() ? neighbourhood_of(plan_) : Neighbourhood{.count = 1};
  published_.reserve(3);
  pieces_.reserve(2);
  if (lock_users.own_index == 0)
    std::ignore = publish_piece(keys::locks(id()), lock_users.count * sizeof(LockWords));
  if (dynamic()) {
    own_detaches_ = reinterpret_cast<std::atomic<std::uint64_t>*>(
        publish_piece(keys::detaches(id()), line_pair));
  }
  if (plan_.distant && !plan_.memory.empty()) {
    registration_ = engine_.channel()->expose(plan_.memory.data(), plan_.memory.size());
    if (registration_ == nullptr && plan_.adapter_atomics) throw std::bad_alloc{};
    if (registration_ == nullptr) {
      mca::warn_once(
          "a window's memory cannot be registered, so operations on it wait for their "
          "target to enter MPI. Raise the limit on locked memory (ulimit -l)");
    }
  }
  publish_memory(keys::window(id()),
                 {.start = address_of(plan_.memory.data()),
                  .size = plan_.memory.size(),
                  .ref = plan_.ref,
                  .heap_owner = plan_.heap_owner,
                  .unit = plan_.unit,
                  .lock_owner = lock_users.first,
                  .lock_index = lock_users.own_index},
                 registration_.get());
  published_.push_back(keys::window(id()));
}

void Window::publish_memory(const net::DirectoryKey& key, MemoryCard card,
                            const Registration* registration) {
  if (plan_.flavor != Flavor::shared) {
    card.heap_owner = mca::self();
    card.ref = shm::heap().ref_of(pointer_to(card.start), card.size);
  }
  card.exposed = registration != nullptr;
  const net::Bytes rdma_key = card.exposed ? registration->key() : net::Bytes{};
  std::array<std::byte, sizeof card + largest_key> entry;
  store(entry.data(), card);
  std::ranges::copy(rdma_key, entry.begin() + sizeof card);
  engine_.directory().insert(key, {entry.data(), sizeof card + rdma_key.size()});
}

std::byte* Window::publish_piece(const net::DirectoryKey& key, std::size_t bytes) {
  std::byte* piece = pieces_.emplace_back(engine_.pool().allocate(bytes));
  engine_.directory().insert(key, bytes_of(engine_.pool().locate(piece)));
  published_.push_back(key);
  return piece;
}

void Window::withdraw() {
  for (const auto& [start, region] : own_regions_)
    engine_.directory().erase(keys::region(id(), start));
  for (const net::DirectoryKey& key : published_) engine_.directory().erase(key);
  for (std::byte* piece : pieces_) engine_.pool().free(piece);
  own_regions_.clear();
  registration_.reset();
  for (const auto& target : targets_.all()) {
    target->imports.clear();
    target->regions.reset();
    // The program may have registered this view of a neighbour's pages, which that neighbour is
    // now free to give up. Open MPI and UCX watch madvise, and drop such registrations.
    const Span& span = target->span;
    if (target->queried && span.mapped && span.shift != 0 && engine_.channel() != nullptr) {
      const Address first = (span.start + span.shift) & ~(page_size() - 1);
      madvise(pointer_to(first), span.start + span.shift + span.size - first, MADV_DONTNEED);
    }
  }
}

Status Window::close(bool collective) {
  const std::scoped_lock lock{engine_.mutex};
  // In MPI_Finalize the others may have stopped answering.
  const Status status =
      collective || engine_.offloaded() ? release_all() : finish_operations(Until::buffers_free);
  if (collective) barrier();
  return status;
}

Target& Window::add_target(int rank) {
  Target& added = targets_.add(std::make_unique<Target>(*this, rank, plan_.process_of(rank)));
  added.near = rank == plan_.rank || !plan_.distant || shm::reaches(added.process);
  return added;
}

void Window::describe(Target& target) {
  if (target.described) return;
  // Other threads run during these lookups, so nothing is stored until all are over.
  const net::DirectoryEntry entry = engine_.search(target.process, keys::window(id())).value();
  const auto detaches =
      dynamic() ? engine_.find_locator(target.process, keys::detaches(id())) : std::nullopt;
  RangeLocks* ranges = by_network(target) ? nullptr : &engine_.map_state(target.process).ranges;
  if (target.described) return;

  const auto card = load<MemoryCard>(entry.value.data());
  if (dynamic()) {
    target.regions = std::make_unique<KnownRegions>();
    if (target.near) {
      target.detaches =
          reinterpret_cast<std::atomic<std::uint64_t>*>(net::ExposedPool::map(*detaches));
    } else {
      target.regions->remote_detaches = engine_.pool().reach(*detaches);
    }
  } else {
    target.span = make_span(target, entry.value);
  }
  target.base = card.start;
  target.unit = card.unit;
  target.ranges = ranges;
  target.lock_owner = card.lock_owner;
  target.lock_index = card.lock_index;
  target.described.store(true, std::memory_order_release);
}

Span Window::make_span(Target& target, net::Bytes entry) {
  const auto card = load<MemoryCard>(entry.data());
  Span span{card.start, card.size, 0, target.rank == plan_.rank};
  if (!span.mapped && target.near && card.ref != shm::HeapRef::none) {
    if (const std::byte* place = shm::neighbour(card.heap_owner).map(card.ref)) {
      span.shift = static_cast<std::ptrdiff_t>(address_of(place) - card.start);
      span.mapped = true;
    }
  }
  if (by_network(target) && card.exposed) {
    net::Channel& channel = *engine_.channel();
    auto memory =
        channel.import(channel.endpoint(target.process), card.start, entry.subspan(sizeof card));
    span.remote = target.imports.emplace_back(std::move(memory)).get();
  }
  return span;
}

Status Window::query(int rank, Mapping& mapping) {
  if (dynamic()) return Status::wrong_flavor;
  if (!is_rank(rank)) return Status::bad_rank;
  const std::scoped_lock lock{engine_.mutex};
  Target& other = target(rank);
  mapping = {{}, plan_.unit};
  if (!other.near) return Status::ok;
  describe(other);
  mapping.unit = static_cast<int>(other.unit);
  if (!other.span.mapped) return plan_.flavor == Flavor::shared ? Status::no_memory : Status::ok;
  if (other.span.size == 0 && !plan_.contiguous) return Status::ok;
  mapping.memory = {pointer_to(other.span.start + other.span.shift), other.span.size};
  other.queried = true;
  // Loads and stores give lock_all no later chance to take the lock.
  return epoch_ == Epoch::lock_all ? admit(other) : Status::ok;
}

}  // namespace godwit::rma
