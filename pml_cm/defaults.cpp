#include "defaults.hpp"

namespace godwit::pml {

bool should_try_mtl(const Situation& situation) {
  if (situation.parent) return *situation.parent == Route::mtl;
  if (!situation.cm_allowed && !situation.pml_named) return false;
  return situation.mtl_named || !situation.one_node;
}

Choice choose(const Situation& situation, std::optional<int> mtl_priority) {
  if (situation.parent) {
    const bool possible = *situation.parent != Route::mtl || mtl_priority.has_value();
    return {possible ? *situation.parent : Route::none, top_priority};
  }
  if (mtl_priority && situation.mtl_named) return {Route::mtl, top_priority};
  if (situation.one_node) return {Route::native, top_priority};

  // Across nodes it takes the place of cm or ob1, so that a pml ucx that beats them still does.
  const int to_beat = situation.ob1_priority.value_or(0);
  Choice choice{Route::native, to_beat + 1};
  if (mtl_priority && *mtl_priority > to_beat) choice = {Route::mtl, *mtl_priority};
  if (situation.pml_named) choice.priority = top_priority;
  return choice;
}

}  // namespace godwit::pml
