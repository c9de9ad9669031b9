// Transfers through a BTL module that has RDMA and atomics of its own.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "godwit/mca/ompi.hpp"
#include "godwit/mca/threads.hpp"
#include "godwit/net/transport.hpp"

namespace godwit::net {

[[nodiscard]] inline std::string_view name_of(const mca_btl_base_module_t& btl) {
  return btl.btl_component->btl_version.mca_component_name;
}

[[nodiscard]] inline bool asks_for_retry(int code) {
  return code == OPAL_ERR_OUT_OF_RESOURCE || code == OPAL_ERR_TEMP_OUT_OF_RESOURCE ||
         code == OPAL_ERR_RESOURCE_BUSY;
}

/// Whether a callback's code means a failure. uct passes on a status that it never initialised,
/// and UCX ends the process on a real failure.
[[nodiscard]] inline bool reports_failure(const mca_btl_base_module_t& btl, int code) {
  return code != OPAL_SUCCESS && name_of(btl) != "uct";
}

/// A transfer is one step, or several in turn where the module's limits or alignments demand it.
class BtlRdma {
 public:
  /// Whether the module can do all that Transfer promises, for processes on other nodes.
  [[nodiscard]] static bool suits(const mca_btl_base_module_t& btl);

  /// `stalled` is called, from any thread, when `resume` has work to do.
  BtlRdma(mca_btl_base_module_t& btl, void (*stalled)());
  BtlRdma(const BtlRdma&) = delete;
  BtlRdma& operator=(const BtlRdma&) = delete;
  ~BtlRdma();

  [[nodiscard]] mca_btl_base_module_t& module() const { return btl_; }
  [[nodiscard]] Abilities abilities() const;
  [[nodiscard]] std::unique_ptr<Registration> expose(void* memory, std::size_t bytes,
                                                     Caching caching);
  [[nodiscard]] std::unique_ptr<RemoteMemory> import(Endpoint& owner, mca_btl_base_endpoint_t& path,
                                                     Address start, Bytes key);
  [[nodiscard]] Outcome post(const Transfer& transfer);

  /// Starts the steps that are due. Any thread may call it.
  void resume();
  [[nodiscard]] bool has_stalled() const { return any_stalled_; }

 private:
  struct Job;
  struct Slab;
  using Handle = mca_btl_base_registration_handle_t;

  [[nodiscard]] Job* take_job();
  void release(Job& job);
  void stall(Job& job);
  void end(Job& job, Status status);

  [[nodiscard]] Outcome step(Job& job);
  [[nodiscard]] int step_put(Job& job);
  [[nodiscard]] int step_get(Job& job);
  [[nodiscard]] int step_atomic(Job& job);
  [[nodiscard]] int read_through_bounce(Job& job, Address from, std::size_t bytes);
  [[nodiscard]] bool reaches_local(Job& job, std::size_t threshold, std::uint32_t access);
  static void step_over(mca_btl_base_module_t*, mca_btl_base_endpoint_t*, void*, Handle*,
                        void* self, void* job, int code);

  mca_btl_base_module_t& btl_;
  void (*on_stall_)();
  std::size_t get_unit_;
  bool puts_need_proof_;

  mca::Mutex lock_;  // Never held across a call that may complete a step.
  std::vector<std::unique_ptr<Slab>> slabs_;
  std::vector<Job*> idle_;
  std::vector<Job*> stalled_;
  std::atomic<bool> any_stalled_{false};
};

}  // namespace godwit::net
