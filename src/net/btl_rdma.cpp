#include "btl_rdma.hpp"

#include <algorithm>
#include <mutex>

#include "godwit/core/copy.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/net/btl.hpp"

namespace godwit::net {
namespace {

using Handle = mca_btl_base_registration_handle_t;

// Up to here a copy costs less than a look into the registration cache.
constexpr std::size_t bounce_bytes = KiB;
constexpr std::size_t jobs_in_slab = 64;
constexpr std::size_t most_slabs = 16;

class BtlRegistration final : public Registration {
 public:
  BtlRegistration(mca_btl_base_module_t& btl, void* memory, std::size_t bytes,
                  Caching caching = Caching::on)
      : btl_{btl} {
    if (btl.btl_register_mem == nullptr || bytes == 0) return;
    handle_ = btl.btl_register_mem(
        &btl, MCA_BTL_ENDPOINT_ANY, memory, bytes,
        MCA_BTL_REG_FLAG_ACCESS_ANY | (caching == Caching::off ? register_uncached : 0));
    failed_ = handle_ == nullptr;
  }
  ~BtlRegistration() override {
    if (handle_ != nullptr) btl_.btl_deregister_mem(&btl_, handle_);
  }

  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] Handle* handle() const { return handle_; }
  [[nodiscard]] Bytes key() const override {
    return {reinterpret_cast<const std::byte*>(handle_),
            handle_ == nullptr ? 0 : btl_.btl_registration_handle_size};
  }

 private:
  mca_btl_base_module_t& btl_;
  Handle* handle_ = nullptr;
  bool failed_ = false;
};

struct BtlMemory final : RemoteMemory {
  BtlMemory(Endpoint& peer, mca_btl_base_endpoint_t& way, Address first, Bytes packed)
      : RemoteMemory{peer, first}, path{&way}, key(packed.begin(), packed.end()) {}

  mca_btl_base_endpoint_t* path;
  mutable std::vector<std::byte> key;  // BTLs only read it, but do not say so.
};

}  // namespace

struct BtlRdma::Job {
  alignas(cache_line) std::array<std::byte, bounce_bytes> bounce;
  Handle* bounce_handle;

  Transfer::Kind kind;
  mca_btl_base_endpoint_t* path;
  Handle* remote_handle;
  Address remote;
  std::byte* local;
  std::size_t left;
  std::uint64_t operand;
  std::uint64_t expected;
  Completion* completion;
  Handle* local_handle;
  bool unregistrable;
  bool unproven;

  std::size_t step_bytes;
  const std::byte* step_result;  // What is to be copied from the bounce buffer, if anything.
};

struct BtlRdma::Slab {
  explicit Slab(mca_btl_base_module_t& btl) : registration{btl, &jobs, sizeof jobs} {}

  std::array<Job, jobs_in_slab> jobs;
  BtlRegistration registration;
};

bool BtlRdma::suits(const mca_btl_base_module_t& btl) {
  constexpr std::uint32_t needed =
      MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS | MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
  constexpr std::uint32_t emulated =
      MCA_BTL_FLAGS_PUT_AM | MCA_BTL_FLAGS_GET_AM | MCA_BTL_FLAGS_ATOMIC_AM_FOP;
  constexpr std::uint32_t atomics = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP;
  const std::string_view name = name_of(btl);
  // A put cannot be widened to an alignment: it would undo stores to the neighbouring bytes.
  return name != "self" && !name.starts_with("sm") &&
         (btl.btl_flags & (needed | emulated)) == needed &&
         (btl.btl_atomic_flags & atomics) == atomics && btl.btl_put_alignment <= 1 &&
         btl.btl_get_alignment <= cache_line && btl.btl_registration_handle_size <= largest_key;
}

BtlRdma::BtlRdma(mca_btl_base_module_t& btl, void (*stalled)())
    : btl_{btl},
      on_stall_{stalled},
      get_unit_{std::max<std::size_t>(btl.btl_get_alignment, 1)},
      // uct claims remote completion, yet reports a short put as soon as it has been queued.
      puts_need_proof_{name_of(btl) == "uct"} {}

BtlRdma::~BtlRdma() = default;

Abilities BtlRdma::abilities() const {
  // Many of libfabric's providers move data only while the target polls, and ofi does not tell.
  return {.rdma = true,
          .offloaded = name_of(btl_) != "ofi",
          .atomics_mix = (btl_.btl_atomic_flags & MCA_BTL_ATOMIC_SUPPORTS_GLOB) != 0};
}

std::unique_ptr<Registration> BtlRdma::expose(void* memory, std::size_t bytes, Caching caching) {
  auto registration = std::make_unique<BtlRegistration>(btl_, memory, bytes, caching);
  if (registration->failed()) return nullptr;
  return registration;
}

std::unique_ptr<RemoteMemory> BtlRdma::import(Endpoint& owner, mca_btl_base_endpoint_t& path,
                                              Address start, Bytes key) {
  return std::make_unique<BtlMemory>(owner, path, start, key);
}

BtlRdma::Job* BtlRdma::take_job() {
  const std::scoped_lock held{lock_};
  if (idle_.empty()) [[unlikely]] {
    if (slabs_.size() == most_slabs) return nullptr;
    auto slab = std::make_unique<Slab>(btl_);
    if (slab->registration.failed()) {
      if (!slabs_.empty()) return nullptr;
      mca::fatal(text("btl ", name_of(btl_), " cannot register ", sizeof slab->jobs,
                      " bytes. Raise the limit of locked memory (ulimit -l)"));
    }
    // Room is made now, so that a callback never allocates.
    idle_.reserve((slabs_.size() + 1) * jobs_in_slab);
    stalled_.reserve(idle_.capacity());
    for (Job& job : slabs_.emplace_back(std::move(slab))->jobs) {
      job.bounce_handle = slabs_.back()->registration.handle();
      idle_.push_back(&job);
    }
  }
  Job* job = idle_.back();
  idle_.pop_back();
  return job;
}

void BtlRdma::release(Job& job) {
  if (job.local_handle != nullptr) btl_.btl_deregister_mem(&btl_, job.local_handle);
  const std::scoped_lock held{lock_};
  idle_.push_back(&job);
}

void BtlRdma::stall(Job& job) {
  {
    const std::scoped_lock held{lock_};
    stalled_.push_back(&job);
    any_stalled_ = true;
  }
  on_stall_();
}

void BtlRdma::end(Job& job, Status status) {
  Completion& completion = *job.completion;
  release(job);
  completion.complete(status);
}

Outcome BtlRdma::post(const Transfer& transfer) {
  Job* job = take_job();
  if (job == nullptr) return Outcome::retry;
  const auto& memory = static_cast<const BtlMemory&>(transfer.remote.memory());
  job->kind = transfer.kind;
  job->path = memory.path;
  job->remote_handle = reinterpret_cast<Handle*>(memory.key.data());
  job->remote = transfer.remote.address();
  job->local = static_cast<std::byte*>(transfer.local);
  job->left = transfer.bytes;
  job->operand = transfer.operand;
  job->expected = transfer.expected;
  job->completion = transfer.completion;
  job->local_handle = nullptr;
  job->unregistrable = false;
  job->unproven = puts_need_proof_ && transfer.kind == Transfer::Kind::put;
  const Outcome outcome = step(*job);
  if (outcome != Outcome::posted) release(*job);
  return outcome;
}

void BtlRdma::resume() {
  if (!any_stalled_.load(std::memory_order_relaxed)) return;
  std::unique_lock held{lock_};
  for (std::size_t due = stalled_.size(); due > 0 && !stalled_.empty(); --due) {
    Job& job = *stalled_.front();
    stalled_.erase(stalled_.begin());
    any_stalled_ = !stalled_.empty();
    held.unlock();
    const Outcome outcome = step(job);
    if (outcome == Outcome::retry) stall(job);
    if (outcome == Outcome::failed) end(job, Status::network_failed);
    held.lock();
  }
}

Outcome BtlRdma::step(Job& job) {
  job.step_result = nullptr;
  int code = OPAL_SUCCESS;
  switch (job.kind) {
    case Transfer::Kind::put: code = step_put(job); break;
    case Transfer::Kind::get: code = step_get(job); break;
    default: code = step_atomic(job);
  }
  constexpr int done_without_callback = 1;
  if (code == done_without_callback) {
    step_over(nullptr, nullptr, nullptr, nullptr, this, &job, OPAL_SUCCESS);
  }
  if (code >= OPAL_SUCCESS) return Outcome::posted;
  return asks_for_retry(code) ? Outcome::retry : Outcome::failed;
}

/// Whether the module can work on the caller's own buffer.
bool BtlRdma::reaches_local(Job& job, std::size_t threshold, std::uint32_t access) {
  if (job.left <= threshold || job.local_handle != nullptr || btl_.btl_register_mem == nullptr) {
    return true;
  }
  if (job.left <= bounce_bytes || job.unregistrable) return false;
  job.local_handle = btl_.btl_register_mem(&btl_, job.path, job.local, job.left, access);
  job.unregistrable = job.local_handle == nullptr;
  return !job.unregistrable;
}

int BtlRdma::step_put(Job& job) {
  if (job.left == 0) {
    // A read does not overtake earlier writes, so its answer proves that they have landed.
    job.step_bytes = 0;
    return read_through_bounce(job, (job.remote - 1) & ~(get_unit_ - 1), get_unit_);
  }
  std::byte* source = job.local;
  Handle* handle = job.bounce_handle;
  job.step_bytes = std::min(job.left, btl_.btl_put_limit);
  if (reaches_local(job, btl_.btl_put_local_registration_threshold, 0)) {
    handle = job.local_handle;
  } else {
    job.step_bytes = std::min(job.step_bytes, bounce_bytes);
    source = job.bounce.data();
    std::memcpy(source, job.local, job.step_bytes);
  }
  return btl_.btl_put(&btl_, job.path, source, job.remote, handle, job.remote_handle,
                      job.step_bytes, 0, MCA_BTL_NO_ORDER, step_over, this, &job);
}

int BtlRdma::step_get(Job& job) {
  const std::size_t stray = get_unit_ - 1;
  const bool aligned = ((job.remote | address_of(job.local)) & stray) == 0 && job.left > stray;
  if (aligned &&
      reaches_local(job, btl_.btl_get_local_registration_threshold, MCA_BTL_REG_FLAG_LOCAL_WRITE)) {
    job.step_bytes = std::min(job.left, btl_.btl_get_limit) & ~stray;
    return btl_.btl_get(&btl_, job.path, job.local, job.remote, job.local_handle, job.remote_handle,
                        job.step_bytes, 0, MCA_BTL_NO_ORDER, step_over, this, &job);
  }
  // Registrations cover whole pages, so a read may be widened.
  const std::size_t lead = job.remote & stray;
  job.step_bytes = std::min(job.left, (std::min(bounce_bytes, btl_.btl_get_limit) & ~stray) - lead);
  job.step_result = job.bounce.data() + lead;
  return read_through_bounce(job, job.remote - lead, round_up(lead + job.step_bytes, get_unit_));
}

int BtlRdma::read_through_bounce(Job& job, Address from, std::size_t bytes) {
  return btl_.btl_get(&btl_, job.path, job.bounce.data(), from, job.bounce_handle,
                      job.remote_handle, bytes, 0, MCA_BTL_NO_ORDER, step_over, this, &job);
}

int BtlRdma::step_atomic(Job& job) {
  job.left = job.step_bytes = sizeof(std::uint64_t);
  if (job.local != nullptr) job.step_result = job.bounce.data();
  if (job.kind == Transfer::Kind::fetch_add) {
    return btl_.btl_atomic_fop(&btl_, job.path, job.bounce.data(), job.remote, job.bounce_handle,
                               job.remote_handle, MCA_BTL_ATOMIC_ADD, job.operand, 0,
                               MCA_BTL_NO_ORDER, step_over, this, &job);
  }
  return btl_.btl_atomic_cswap(&btl_, job.path, job.bounce.data(), job.remote, job.bounce_handle,
                               job.remote_handle, job.expected, job.operand, 0, MCA_BTL_NO_ORDER,
                               step_over, this, &job);
}

void BtlRdma::step_over(mca_btl_base_module_t*, mca_btl_base_endpoint_t*, void*, Handle*,
                        void* self, void* opaque_job, int code) {
  auto& rdma = *static_cast<BtlRdma*>(self);
  auto& job = *static_cast<Job*>(opaque_job);
  if (reports_failure(rdma.btl_, code)) return rdma.end(job, Status::network_failed);
  if (job.step_result != nullptr) copy_bytes(job.local, job.step_result, job.step_bytes);
  job.left -= job.step_bytes;
  const bool was_proof = job.step_bytes == 0;
  if (job.left == 0 && (!job.unproven || was_proof)) return rdma.end(job, Status::ok);
  job.local += job.step_bytes;
  job.remote += job.step_bytes;
  rdma.stall(job);
}

}  // namespace godwit::net
