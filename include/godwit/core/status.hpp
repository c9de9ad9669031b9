// The outcome of an operation, in every layer.
#pragma once

#include <cstdint>

namespace godwit {

enum class Status : std::uint8_t {
  ok,
  no_memory,
  bad_argument,
  bad_rank,
  bad_group,
  bad_type,
  bad_op,
  bad_epoch,
  out_of_range,
  wrong_flavor,
  cannot_attach,
  network_failed,
};

/// The MPI error class.
[[nodiscard]] int error_class(Status status);

[[nodiscard]] inline int to_mpi(Status status) {
  return status == Status::ok ? 0 : error_class(status);
}

}  // namespace godwit
