// UCX as a transport for the one-sided engine.
#pragma once

#include "worker.hpp"

namespace godwit::ucx {

/// How the origin learns that its puts have landed, and so how their requests complete.
enum class RequestMethod : std::uint8_t { flush, atomic };

/// Publishes the worker's address, so it must be called before the exchange of addresses.
[[nodiscard]] std::unique_ptr<net::Transport> make_transport(Worker worker, RequestMethod method);

}  // namespace godwit::ucx
