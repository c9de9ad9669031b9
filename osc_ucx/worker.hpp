// This process's UCP context and worker, and what can be learnt about the network behind them.
#pragma once

#include <ucp/api/ucp.h>

#include <memory>
#include <optional>
#include <vector>

#include "godwit/net/transport.hpp"

namespace godwit::ucx {

template <auto destroy>
struct Destroy {
  void operator()(auto* object) const { destroy(object); }
};
template <class Object, auto destroy>
using Owned = std::unique_ptr<Object, Destroy<destroy>>;

/// Whether Open MPI has its own osc ucx, and the job's parameters admit it.
[[nodiscard]] bool stock_component_is_loaded();
/// False where Context::has_preferred_device is sure to be. It does not start UCX.
[[nodiscard]] bool may_have_preferred_device();

class Context {
 public:
  /// Honours UCX's environment variables. Warns and returns nothing if UCX does not start.
  [[nodiscard]] static std::optional<Context> create();

  [[nodiscard]] ucp_context_h get() const { return context_.get(); }
  /// Whether it has a device for which Open MPI prefers UCX to the BTLs.
  [[nodiscard]] bool has_preferred_device() const;
  /// Null if the memory cannot be registered.
  [[nodiscard]] std::unique_ptr<Registration> expose(void* memory, std::size_t bytes) const;

 private:
  struct End {
    void operator()(ucp_context_h context) const;
  };
  explicit Context(ucp_context_h context) : context_{context} {}
  std::unique_ptr<ucp_context, End> context_;
};

class Worker {
 public:
  /// Warns and returns nothing if UCX cannot make one.
  [[nodiscard]] static std::optional<Worker> create(Context context);

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] ucp_worker_h get() const { return worker_.get(); }
  [[nodiscard]] std::vector<std::byte> address() const;
  [[nodiscard]] net::Abilities abilities() const;

 private:
  Worker(Context context, ucp_worker_h worker) : context_{std::move(context)}, worker_{worker} {}
  Context context_;
  Owned<ucp_worker, ucp_worker_destroy> worker_;
};

/// Ends the job unless `status` is UCS_OK. `action` completes "UCX cannot ...".
void require(ucs_status_t status, const char* action);

}  // namespace godwit::ucx
