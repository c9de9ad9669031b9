// Keeps this process's partitioned requests, and advances the active ones.
#pragma once

#include "request.hpp"

namespace godwit::part {

/// The user owns it until MPI_Request_free.
[[nodiscard]] PartRequest& create_request(const Arguments& arguments);

/// A failure completes the request with the error, since MPI_Startall ignores what is returned.
int start_all(std::size_t count, ompi_request_t** requests);

/// MPI_Parrived.
[[nodiscard]] int query(PartRequest& request, std::size_t first, std::size_t last, int& arrived);

/// At finalization: ends the requests that the user has not freed.
void drop_requests();

}  // namespace godwit::part
