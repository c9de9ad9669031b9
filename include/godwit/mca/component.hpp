// What each plugin does when Open MPI registers and opens it.
#pragma once

#include <new>
#include <span>
#include <string>
#include <string_view>

#include "godwit/mca/ompi.hpp"
#include "godwit/mca/setting.hpp"

namespace godwit::mca {

/// The body of mca_register_component_params: runs the layout guard, then publishes the shared
/// settings, the component's own, and all counters.
[[nodiscard]] int register_component(mca_base_component_t& component,
                                     std::span<Setting* const> own = {});

/// The user's choice for a framework, such as "openib,self" or "^ucx"; empty if there is none.
[[nodiscard]] std::string selection(const char* framework);
/// Whether the user asked for this component by name.
[[nodiscard]] bool named(std::string_view framework, std::string_view component);
/// Whether godwit_enable is on or the user named any Godwit component.
[[nodiscard]] bool any_component_wanted();

/// Why no Godwit component can be right in this process; empty if they can.
[[nodiscard]] std::string reason_to_decline();

/// For mca_open_component: whether the component is wanted and can be right here.
[[nodiscard]] bool admit(const mca_base_component_t& component);

/// Under godwit_enable, takes openib off the list of BTLs that the installation's parameter file
/// excludes; a user's own list stays. Must run before the btl framework is opened.
void lift_openib_exclusion();

/// Runs the body of an MCA entry point. Its caller is C, so no exception may leave it.
template <class Body>
[[gnu::always_inline]] inline int guarded(Body&& body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return MPI_ERR_NO_MEM;
  } catch (...) {
    return MPI_ERR_INTERN;
  }
}

}  // namespace godwit::mca
