// What partitioned requests share for each communicator, and the choice of their routes.
#pragma once

#include "link.hpp"

namespace godwit::part {

enum class Path : std::uint8_t { nowhere, shm, rdma, messages };

/// Both ends get the same answer. Call it without the component's lock.
[[nodiscard]] Path path_to(ProcessId peer);

/// For use under the component's lock.
class Context {
 public:
  explicit Context(ompi_communicator_t& comm) : comm_{comm} {}

  /// Gives `side` the next place in the order of matching, unless it throws.
  [[nodiscard]] std::unique_ptr<Route> make_route(Path path, bool is_send, int rank, int tag,
                                                  Side& side);

 private:
  ompi_communicator_t& comm_;
  std::map<std::tuple<int, int, bool>, std::uint32_t> made_;  // By rank, tag and direction.
  std::map<int, Link> links_;
};

/// Call these without the component's lock. A context is found until its communicator is freed.
[[nodiscard]] std::shared_ptr<Context> context_of(ompi_communicator_t& comm);
void forget_contexts();

}  // namespace godwit::part
