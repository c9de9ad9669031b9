// Registrations of the program's memory, kept by Open MPI's cache, which hears of every munmap.
#pragma once

#include <atomic>

#include "device.hpp"
#include "godwit/mca/ompi.hpp"

/// Open MPI leaves this type to each BTL, and copies it to peers.
struct mca_btl_base_registration_handle_t {
  std::uint32_t remote_key;
  std::uint32_t local_key;
};

namespace godwit::openib {

using Keys = mca_btl_base_registration_handle_t;

class RegistrationCache {
 public:
  explicit RegistrationCache(const Device& device);
  RegistrationCache(const RegistrationCache&) = delete;
  RegistrationCache& operator=(const RegistrationCache&) = delete;
  ~RegistrationCache();

  /// Null if the memory cannot be registered. `access` has MCA_BTL_REG_FLAG bits.
  [[nodiscard]] Keys* acquire(void* base, std::size_t size, std::uint32_t access);
  void release(Keys& keys);
  /// Unpins the least recently used idle registration, if there is one.
  bool evict();

 private:
  static int pin(void* cache, void* base, std::size_t size, mca_rcache_base_registration_t* entry);
  static int unpin(void* cache, mca_rcache_base_registration_t* entry);

  const Device& device_;
  std::string name_;
  mca_rcache_base_module_t* cache_;
  std::mutex counting_;
  std::atomic<bool> warned_ = false;
};

}  // namespace godwit::openib
