#include "registration_cache.hpp"

#include <algorithm>

#include "failure.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/net/btl.hpp"
#include "parameters.hpp"

namespace godwit::openib {
namespace {

struct Entry {
  mca_rcache_base_registration_t base;
  ibv_mr* region;
  Keys keys;
};

/// No more than was asked for: a send buffer may be read-only memory.
int verbs_access(std::int32_t wanted, bool atomics) {
  int access = 0;
  if ((wanted & ~MCA_RCACHE_ACCESS_REMOTE_READ) != 0) access |= IBV_ACCESS_LOCAL_WRITE;
  if ((wanted & MCA_RCACHE_ACCESS_REMOTE_READ) != 0) access |= IBV_ACCESS_REMOTE_READ;
  if ((wanted & MCA_RCACHE_ACCESS_REMOTE_WRITE) != 0) access |= IBV_ACCESS_REMOTE_WRITE;
  if ((wanted & MCA_RCACHE_ACCESS_REMOTE_ATOMIC) != 0 && atomics)
    access |= IBV_ACCESS_REMOTE_ATOMIC;
  return access;
}

}  // namespace

RegistrationCache::RegistrationCache(const Device& device)
    : device_{device}, name_{text("openib.", device.port().device_name)} {
  mca_rcache_base_resources_t resources{.cache_name = name_.data(),
                                        .reg_data = this,
                                        .sizeof_reg = sizeof(Entry),
                                        .register_mem = pin,
                                        .deregister_mem = unpin};
  cache_ = mca_rcache_base_module_create("grdma", this, &resources);
  if (cache_ == nullptr) throw Failure{"Open MPI's registration cache, rcache grdma, is missing"};
}

RegistrationCache::~RegistrationCache() { mca_rcache_base_module_destroy(cache_); }

Keys* RegistrationCache::acquire(void* base, std::size_t size, std::uint32_t access) {
  mca_rcache_base_registration_t* entry = nullptr;
  const std::uint32_t flags =
      (access & net::register_uncached) != 0 ? MCA_RCACHE_FLAGS_CACHE_BYPASS : 0;
  const int status =
      cache_->rcache_register(cache_, base, std::max<std::size_t>(size, 1), flags,
                              static_cast<std::int32_t>(access & MCA_RCACHE_ACCESS_ANY), &entry);
  if (status == OPAL_SUCCESS) return &reinterpret_cast<Entry*>(entry)->keys;
  if (status == OPAL_ERR_OUT_OF_RESOURCE && !warned_.exchange(true)) {
    mca::warn(text("btl openib cannot pin ", size, " bytes, so large messages are copied and a ",
                   "window may be refused. ", device_.explain("ibv_reg_mr", ENOMEM)));
  }
  return nullptr;
}

void RegistrationCache::release(Keys& keys) {
  auto* entry =
      reinterpret_cast<Entry*>(reinterpret_cast<std::byte*>(&keys) - offsetof(Entry, keys));
  cache_->rcache_deregister(cache_, &entry->base);
}

bool RegistrationCache::evict() { return cache_->rcache_evict(cache_); }

int RegistrationCache::pin(void* cache, void* base, std::size_t size,
                           mca_rcache_base_registration_t* entry) {
  auto& self = *static_cast<RegistrationCache*>(cache);
  ibv_mr* region = ibv_reg_mr(self.device_.domain(), base, size,
                              verbs_access(entry->access_flags, self.device_.has_atomics()));
  // Only this answer makes the cache evict and try again.
  if (region == nullptr) return errno == ENOMEM ? OPAL_ERR_OUT_OF_RESOURCE : OPAL_ERROR;
  auto& mine = *reinterpret_cast<Entry*>(entry);
  mine.region = region;
  mine.keys = {.remote_key = region->rkey, .local_key = region->lkey};
  const std::scoped_lock lock{self.counting_};
  counters::registrations.add();
  return OPAL_SUCCESS;
}

int RegistrationCache::unpin(void* /*cache*/, mca_rcache_base_registration_t* entry) {
  return ibv_dereg_mr(reinterpret_cast<Entry*>(entry)->region) == 0 ? OPAL_SUCCESS : OPAL_ERROR;
}

}  // namespace godwit::openib
