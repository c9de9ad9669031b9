#include "godwit/core/status.hpp"

#include <mpi.h>

namespace godwit {

int error_class(Status status) {
  switch (status) {
    case Status::ok: return MPI_SUCCESS;
    case Status::no_memory: return MPI_ERR_NO_MEM;
    case Status::bad_argument: return MPI_ERR_ARG;
    case Status::bad_rank: return MPI_ERR_RANK;
    case Status::bad_group: return MPI_ERR_GROUP;
    case Status::bad_type: return MPI_ERR_TYPE;
    case Status::bad_op: return MPI_ERR_OP;
    case Status::bad_epoch: return MPI_ERR_RMA_SYNC;
    case Status::out_of_range: return MPI_ERR_RMA_RANGE;
    case Status::wrong_flavor: return MPI_ERR_RMA_FLAVOR;
    case Status::cannot_attach: return MPI_ERR_RMA_ATTACH;
    case Status::network_failed: return MPI_ERR_OTHER;
  }
  return MPI_ERR_INTERN;
}

}  // namespace godwit
