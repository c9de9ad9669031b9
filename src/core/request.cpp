#include "godwit/core/request.hpp"

namespace godwit {

Request::Request(ompi_request_type_t type, void (*recycle)(Request&)) : recycle_{recycle} {
  OBJ_CONSTRUCT(static_cast<ompi_request_t*>(this), ompi_request_t);
  req_type = type;
  req_free = free_handle;
}

Request::~Request() { OBJ_DESTRUCT(static_cast<ompi_request_t*>(this)); }

int Request::free_handle(ompi_request_t** handle) {
  auto* request = static_cast<Request*>(*handle);
  *handle = MPI_REQUEST_NULL;
  OMPI_REQUEST_FINI(request);
  request->release();
  return OMPI_SUCCESS;
}

}  // namespace godwit
