// Who serves a job under `godwit exec`, after godwit_cm has competed with the stock pmls.
#include "pml_cm/defaults.hpp"

#include <gtest/gtest.h>

#include <string>

namespace godwit::pml {
namespace {

// The priorities of Open MPI 5.0's components, where their hardware is present.
constexpr int ofi = 25;
constexpr int psm2 = 40;
constexpr int portals = 10;
constexpr int ucx_with_adapter = 51;
constexpr int ucx_without_adapter = 19;

struct Row {
  const char* job;
  Situation situation;
  std::optional<int> mtl;
  std::optional<int> ucx;
  const char* served_by;
};

std::string winner(const Row& row) {
  const Choice choice =
      choose(row.situation, should_try_mtl(row.situation) ? row.mtl : std::nullopt);
  const int ob1 = row.situation.ob1_priority.value_or(-1);
  const int ucx = row.ucx.value_or(-1);
  // Built-in components are asked first, so they win a tie.
  if (choice.route == Route::none || choice.priority <= std::max(ob1, ucx)) {
    return ucx > ob1 ? "ucx" : "ob1";
  }
  return choice.route == Route::mtl ? "mtl" : "native";
}

TEST(Defaults, NeverMoveTrafficToASlowerNetwork) {
  const Situation nodes{.one_node = false};
  const std::initializer_list<Row> table{
      {"one node", {}, {}, {}, "native"},
      {"one node with Omni-Path", {}, psm2, {}, "native"},
      {"one node with InfiniBand", {}, {}, ucx_with_adapter, "native"},
      {"one node, --mca mtl ofi", {.mtl_named = true}, ofi, {}, "mtl"},
      {"one node, --mca mtl ofi, which fails", {.mtl_named = true}, {}, {}, "native"},
      {"Ethernet", nodes, {}, {}, "native"},
      {"Ethernet, UCX installed", nodes, {}, ucx_without_adapter, "native"},
      {"InfiniBand with UCX", nodes, {}, ucx_with_adapter, "ucx"},
      {"InfiniBand with UCX and libfabric", nodes, ofi, ucx_with_adapter, "ucx"},
      {"libfabric", nodes, ofi, {}, "mtl"},
      {"Omni-Path, UCX installed", nodes, psm2, ucx_without_adapter, "mtl"},
      {"an MTL that ob1 beats", nodes, portals, {}, "native"},
      {"--mca pml ^cm", {.one_node = false, .cm_allowed = false}, psm2, {}, "native"},
      {"--mca pml ^ob1", {.one_node = false, .ob1_priority = {}}, {}, ucx_without_adapter, "ucx"},
      {"ob1 raised above all",
       {.one_node = false, .ob1_priority = 60},
       psm2,
       ucx_with_adapter,
       "native"},
      {"--mca pml godwit_cm",
       {.one_node = false, .pml_named = true, .cm_allowed = false},
       psm2,
       {},
       "mtl"},
      {"--mca pml ucx,godwit_cm",
       {.one_node = false, .pml_named = true},
       {},
       ucx_with_adapter,
       "native"},
      {"spawned by a native job",
       {.one_node = false, .parent = Route::native},
       psm2,
       ucx_with_adapter,
       "native"},
      {"spawned by a job on an MTL", {.parent = Route::mtl}, psm2, {}, "mtl"},
      {"spawned by a job on UCX", {.parent = Route::none}, {}, ucx_with_adapter, "ucx"},
  };
  for (const Row& row : table) EXPECT_EQ(winner(row), row.served_by) << row.job;
}

}  // namespace
}  // namespace godwit::pml
