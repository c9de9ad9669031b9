// A window as Open MPI sees it.
#pragma once

#include "godwit/mca/ompi.hpp"
#include "window.hpp"

namespace godwit::rma {

/// Memory that the component has allocated for a window.
struct ReleaseMemory {
  void operator()(std::byte* memory) const;
};
using WindowMemory = std::unique_ptr<std::byte, ReleaseMemory>;

/// The window's ranks of a group. Programs name the same group epoch after epoch.
class GroupRanks {
 public:
  GroupRanks() = default;
  GroupRanks(const GroupRanks&) = delete;
  GroupRanks& operator=(const GroupRanks&) = delete;
  ~GroupRanks();
  /// Null if the group has a member outside the window.
  [[nodiscard]] const std::vector<int>* of(ompi_group_t& group, ompi_group_t& window_group);

 private:
  ompi_group_t* group_ = nullptr;  // Retained, so its address cannot come to mean another.
  std::vector<int> ranks_;
};

struct Module : ompi_osc_base_module_t {
  Module(Engine& engine, mca::ProgressHook& progress_hook, WindowPlan plan,
         WindowMemory own_memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  /// Declared before the window, so that progress runs and the memory exists until it is gone.
  struct HookUser {
    explicit HookUser(mca::ProgressHook& used) : hook{used} { hook.add_user(); }
    HookUser(const HookUser&) = delete;
    HookUser& operator=(const HookUser&) = delete;
    ~HookUser() { hook.remove_user(); }
    mca::ProgressHook& hook;
  } hook_user;
  WindowMemory memory;
  Window window;
  GroupRanks started;
  GroupRanks posted;
};

[[nodiscard]] inline Module& module_of(ompi_win_t* win) {
  return *static_cast<Module*>(win->w_osc_module);
}

void set_operation_calls(ompi_osc_base_module_t& calls);
void set_synchronisation_calls(ompi_osc_base_module_t& calls);

}  // namespace godwit::rma
