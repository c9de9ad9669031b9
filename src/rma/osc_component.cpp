// The collective steps that make a window.
#include "godwit/rma/osc_component.hpp"

#include <numeric>
#include <random>

#include "godwit/mca/component.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/report.hpp"
#include "osc_module.hpp"

namespace godwit::rma {
namespace {

/// Windows no larger than this hold counters and flags, for which the adapter's atomics are best.
constexpr std::size_t counter_window = 64;

/// Each rank offers one, and all receive the greatest value of each field.
struct Votes {
  std::uint64_t id;
  std::uint64_t unable;
  std::uint64_t architecture;
  std::uint64_t architecture_inverted;
  std::uint64_t bulk_accumulates;
  std::uint64_t threads;
  std::uint64_t contiguous;
};

/// From `agree` to `create`.
struct Agreement {
  Votes votes;
  bool distant;
};
thread_local Agreement agreement;

int take_greatest(void* values, int count, ompi_communicator_t& communicator) {
  auto& collectives = *communicator.c_coll;
  return collectives.coll_allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX,
                                    &communicator, collectives.coll_allreduce_module);
}

bool is_hinted(opal_info_t* info, const char* key) {
  bool value = false;
  int found = 0;
  return opal_info_get_bool(info, key, &value, &found) == OPAL_SUCCESS && found != 0 && value;
}

std::uint64_t new_window_id() {
  // Counting on from a random start, two ranks would need about 2^31 windows to give the same id.
  static std::atomic<std::uint64_t> next{std::uint64_t{std::random_device{}()} << 30 ^
                                         std::random_device{}()};
  return ++next;
}

bool all_are_neighbours(const ompi_group_t& group) {
  for (int rank = 0; rank < group.grp_proc_count; ++rank) {
    if (rank != group.grp_my_rank && !mca::is_neighbour(mca::id_of(group, rank))) return false;
  }
  return true;
}

Flavor flavor_of(int flavor) {
  switch (flavor) {
    case MPI_WIN_FLAVOR_CREATE: return Flavor::created;
    case MPI_WIN_FLAVOR_ALLOCATE: return Flavor::allocated;
    case MPI_WIN_FLAVOR_SHARED: return Flavor::shared;
    default: return Flavor::dynamic;
  }
}

/// Where shareable memory is short, ordinary memory serves, more slowly. MPI does not promise
/// zeros, but stock Open MPI gives them and programs come to rely on that.
WindowMemory allocate(std::size_t size, std::size_t alignment) {
  if (size == 0) return nullptr;
  void* memory = shm::heap().allocate_zeroed(size, alignment);
  if (memory == nullptr) {
    if (posix_memalign(&memory, std::max(alignment, cache_line), size) != 0) throw std::bad_alloc{};
    std::memset(memory, 0, size);
  }
  return WindowMemory{static_cast<std::byte*>(memory)};
}

/// The first rank allocates for all. `plan.ref` stays none on a rank that cannot map the memory.
int share_memory(WindowPlan& plan, std::size_t size, std::size_t alignment,
                 ompi_communicator_t& communicator, WindowMemory& own) {
  auto& collectives = *communicator.c_coll;
  const std::uint64_t capped =
      std::min<std::uint64_t>(size, std::uint64_t{1} << shm::heap_offset_bits);
  plan.contiguous = agreement.votes.contiguous != 0;
  const std::uint64_t share = plan.contiguous ? capped : round_up(capped, page_size());
  std::vector<std::uint64_t> shares(plan.size);
  int code = collectives.coll_allgather(&share, 1, MPI_UINT64_T, shares.data(), 1, MPI_UINT64_T,
                                        &communicator, collectives.coll_allgather_module);
  if (code != MPI_SUCCESS) return code;
  auto total = [&shares](int ranks) {
    return std::accumulate(shares.begin(), shares.begin() + ranks, std::uint64_t{0});
  };
  shm::HeapRef ref = shm::HeapRef::none;
  if (plan.rank == 0) {
    own.reset(shm::heap().allocate_zeroed(total(plan.size) + 1, std::min(alignment, page_size())));
    ref = shm::heap().ref_of(own.get());
  }
  code = collectives.coll_bcast(&ref, 1, MPI_UINT64_T, 0, &communicator,
                                collectives.coll_bcast_module);
  if (code != MPI_SUCCESS || ref == shm::HeapRef::none) return code;
  plan.heap_owner = plan.process_of(0);
  if (std::byte* memory = shm::neighbour(plan.heap_owner).map(ref + total(plan.rank))) {
    plan.ref = ref + total(plan.rank);
    plan.memory = {memory, size};
  }
  return MPI_SUCCESS;
}

/// Makes MPI_Win_get_info show the hints and MPI_Win_set_info accept them. None is needed for
/// speed.
void accept_hints(ompi_win_t& win) {
  constexpr std::array<std::pair<const char*, const char*>, 5> defaults{{
      {"no_locks", "false"},
      {"accumulate_ordering", "rar,raw,war,waw"},
      {"accumulate_ops", "same_op_no_op"},
      {"same_size", "false"},
      {"same_disp_unit", "false"},
  }};
  for (const auto& [key, value] : defaults) {
    opal_infosubscribe_subscribe(
        &win.super, key, value,
        [](opal_infosubscriber_t*, const char*, const char* given) { return given; });
  }
}

void report(const char* component, const WindowPlan& plan, const Engine& engine) {
  constexpr std::array<const char*, 4> flavors{"created", "allocated", "shared", "dynamic"};
  std::string line =
      text("osc ", component, ": ", flavors[static_cast<int>(plan.flavor)], " window ");
  if (!plan.distant) {
    line += "in shared memory's reach";
  } else {
    line += engine.offloaded() ? "across the network, by RDMA" : "across the network, by messages";
    if (plan.adapter_atomics) line += " and the adapter's atomics";
  }
  if (plan.flavor != Flavor::shared && !plan.memory.empty() &&
      shm::heap().ref_of(plan.memory.data()) == shm::HeapRef::none) {
    line += plan.flavor == Flavor::created
                ? ". It is on malloc, stack or static memory: MPI_Alloc_mem would let peers map it"
                : ". Shareable memory ran short: a higher godwit_shm_limit would let peers map it";
  }
  mca::report_line(std::move(line));
}

}  // namespace

void OscComponent::start(std::unique_ptr<net::Transport> transport) {
  if (!shm::open_node()) return;
  if (rings_ == nullptr) rings_ = new Rings{traits_.commands, traits_.signals};
  engine_ = new Engine{traits_.name, *rings_, std::move(transport)};
}

void OscComponent::progress_until_stopped() {
  if (engine_ != nullptr && !std::exchange(holds_hook_, true)) hook_.add_user();
}

void OscComponent::stop() {
  if (std::exchange(holds_hook_, false)) hook_.remove_user();
  delete std::exchange(engine_, nullptr);
}

int OscComponent::progress() noexcept {
  if (!engine_->mutex.try_lock()) return 0;
  const std::unique_lock lock{engine_->mutex, std::adopt_lock};
  try {
    return engine_->poll();
  } catch (const std::exception& error) {
    mca::fatal(text("one-sided communication cannot go on: ", error.what()));
  }
}

bool OscComponent::agree(ompi_communicator_t& communicator, std::size_t size, opal_info_t* info,
                         int flavor) {
  const ompi_group_t& group = *communicator.c_local_group;
  const bool on_node = all_are_neighbours(group);
  const bool by_shm = on_node && (mca::settings().use_shm.on() || group.grp_proc_count == 1);
  const bool shared = flavor == MPI_WIN_FLAVOR_SHARED;
  const bool able =
      engine_ != nullptr && (on_node || !shared) && (by_shm || engine_->channel() != nullptr);
  const bool small = flavor != MPI_WIN_FLAVOR_DYNAMIC && size <= counter_window;
  Votes votes{.id = group.grp_my_rank == 0 ? new_window_id() : 0,
              .unable = able ? 0U : 1U,
              .architecture = opal_local_arch,
              .architecture_inverted = ~opal_local_arch,
              .bulk_accumulates = small || is_hinted(info, "acc_single_intrinsic") ? 0U : 1U,
              .threads = mca::multithreaded() ? 1U : 0U,
              .contiguous = shared && is_hinted(info, "alloc_shared_noncontig") ? 0U : 1U};
  if (take_greatest(&votes, sizeof votes / sizeof votes.id, communicator) != MPI_SUCCESS)
    return false;
  agreement = {votes, !by_shm && !shared};
  return votes.unable == 0 && votes.architecture == opal_local_arch &&
         votes.architecture_inverted == ~opal_local_arch;
}

int OscComponent::create(ompi_win_t& win, void** base, std::size_t size, int unit,
                         ompi_communicator_t& communicator, opal_info_t* info, int flavor,
                         int* model) {
  std::unique_ptr<Module> module;
  const Flavor kind = flavor_of(flavor);
  std::int64_t code = mca::guarded([&] {
    WindowPlan plan{
        .id = agreement.votes.id,
        .flavor = kind,
        .rank = ompi_comm_rank(&communicator),
        .size = ompi_comm_size(&communicator),
        .process_of = [group = win.w_group](int rank) { return mca::id_of(*group, rank); },
        .distant = agreement.distant,
        .adapter_atomics =
            agreement.distant && engine_->offloaded() && agreement.votes.bulk_accumulates == 0,
        .threads = agreement.votes.threads != 0,
        .unit = unit};
    std::size_t alignment = cache_line;
    if (kind == Flavor::allocated || kind == Flavor::shared)
      ompi_osc_base_set_memory_alignment(info, &alignment);
    WindowMemory own;
    if (kind == Flavor::shared) {
      const int shared = share_memory(plan, size, alignment, communicator, own);
      if (shared != MPI_SUCCESS || plan.ref == shm::HeapRef::none) return MPI_ERR_NO_MEM;
    } else if (kind == Flavor::allocated) {
      own = allocate(size, alignment);
      plan.memory = {own.get(), size};
    } else if (kind == Flavor::created) {
      plan.memory = {static_cast<std::byte*>(*base), size};
    }
    if (kind != Flavor::dynamic) *base = plan.memory.data();
    if (mca::settings().report.on()) report(traits_.name, plan, *engine_);
    module = std::make_unique<Module>(*engine_, hook_, std::move(plan), std::move(own));
    return MPI_SUCCESS;
  });
  // Open MPI's bindings turn every failure here into MPI_ERR_WIN, so the cause has to be printed.
  if (code == MPI_ERR_NO_MEM) {
    mca::warn(text("MPI_ERR_NO_MEM: no memory for a window of ", size,
                   " bytes. Ask for less, or raise godwit_shm_limit and the limits on address "
                   "space and locked memory (ulimit -v, -l)"));
  }
  // Also the point after which any rank may address any other.
  if (const int failure = take_greatest(&code, 1, communicator); failure != MPI_SUCCESS)
    return failure;
  if (code != MPI_SUCCESS) return static_cast<int>(code);
  accept_hints(win);
  win.w_osc_module = module.release();
  *model = MPI_WIN_UNIFIED;
  traits_.windows->add();
  return MPI_SUCCESS;
}

}  // namespace godwit::rma
