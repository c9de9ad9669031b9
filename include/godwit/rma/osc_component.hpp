// The one-sided engine as an osc component. A component supplies a name, a transport and a
// priority.
#pragma once

#include <memory>

#include "godwit/mca/counter.hpp"
#include "godwit/mca/ompi.hpp"
#include "godwit/mca/progress.hpp"
#include "godwit/net/transport.hpp"
#include "godwit/shm/node.hpp"

namespace godwit::rma {

class Engine;
class Rings;

/// Declare one at namespace scope, and call it from the component's entry points.
class OscComponent {
 public:
  struct Traits {
    const char* name;
    shm::Lane commands;
    shm::Lane signals;
    mca::Counter* windows;
    /// Calls `progress` on this object.
    int (*progress)();
  };
  explicit OscComponent(const Traits& traits) noexcept : traits_{traits}, hook_{traits.progress} {}

  /// From mca_open_component. With no transport, only windows within shared memory's reach are
  /// served. A rank that stays open without calling this makes all ranks decline each window.
  void start(std::unique_ptr<net::Transport> transport);
  /// For a transport whose peers may wait for this process even while it has no window.
  void progress_until_stopped();
  /// From osc_finalize.
  void stop();

  /// From osc_query, on every rank. Returns whether all of them can serve the window.
  [[nodiscard]] bool agree(ompi_communicator_t& communicator, std::size_t size, opal_info_t* info,
                           int flavor);
  /// The body of osc_select, after `agree` on the same thread.
  [[nodiscard]] int create(ompi_win_t& win, void** base, std::size_t size, int unit,
                           ompi_communicator_t& communicator, opal_info_t* info, int flavor,
                           int* model);

  int progress() noexcept;

 private:
  Traits traits_;
  mca::ProgressHook hook_;
  Rings* rings_ = nullptr;  // Never freed, like the rings themselves.
  Engine* engine_ = nullptr;
  bool holds_hook_ = false;
};

/// The entry points that are alike in every component.
template <OscComponent& component>
struct OscEntryPoints {
  static int initialise(bool /*progress_threads*/, bool /*mpi_threads*/) { return OMPI_SUCCESS; }
  static int select(ompi_win_t* win, void** base, size_t size, int unit,
                    ompi_communicator_t* communicator, opal_info_t* info, int flavor, int* model) {
    return component.create(*win, base, size, unit, *communicator, info, flavor, model);
  }
  static int finalize() {
    component.stop();
    return OMPI_SUCCESS;
  }
};

}  // namespace godwit::rma
