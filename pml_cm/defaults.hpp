// Which transport serves a job, and how hard godwit_cm competes with the stock pmls for it.
#pragma once

#include <cstdint>
#include <optional>

namespace godwit::pml {

/// `none` leaves the job to a stock pml.
enum class Route : std::uint8_t { none, native, mtl };

/// The same in all of a job's processes.
struct Situation {
  bool one_node = true;
  /// The user named godwit_cm itself, or an MTL.
  bool pml_named = false;
  bool mtl_named = false;
  /// Whether stock Open MPI would try the MTLs: the user has not excluded pml cm.
  bool cm_allowed = true;
  /// Empty if ob1 is excluded.
  std::optional<int> ob1_priority = 20;
  /// What serves the job that spawned this one.
  std::optional<Route> parent;
};

struct Choice {
  Route route;
  int priority;
  friend bool operator==(Choice, Choice) = default;
};

/// Beats every stock pml.
inline constexpr int top_priority = 100;

/// Starting an MTL takes time, so it is tried only where it could be chosen.
[[nodiscard]] bool should_try_mtl(const Situation& situation);
/// `mtl_priority` is that of the MTL that started, if one did.
[[nodiscard]] Choice choose(const Situation& situation, std::optional<int> mtl_priority);

}  // namespace godwit::pml
