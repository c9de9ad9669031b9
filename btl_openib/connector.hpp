// The two ways to set a connection up. Each owns the QPs that it makes.
#pragma once

#include "engine.hpp"

namespace godwit::openib {

class Connector {
 public:
  virtual ~Connector() = default;

  /// Adds how to reach this process.
  virtual void describe(Card& card) const = 0;
  /// Starts a connection unless one exists. Its end is Engine::establish or Engine::fail.
  virtual void connect(ProcessId peer, unsigned queue, const Card& card) = 0;

  // For the service thread.

  [[nodiscard]] virtual int descriptor() const = 0;
  /// Handles what made the descriptor readable.
  virtual void serve() = 0;
  virtual void retry(Clock::time_point now) = 0;
};

/// A handshake over unreliable datagrams. It needs no IP address, and serves XRC too.
[[nodiscard]] std::unique_ptr<Connector> make_ud_connector(Queues& queues, Engine& engine);
/// The kernel's connection manager, which also finds the path. It needs an IP address on the port.
[[nodiscard]] std::unique_ptr<Connector> make_rdmacm_connector(Queues& queues, Engine& engine);

/// A request from a peer could not be served. The peer ends the job; this says why.
void report_refusal(const std::string& why);

}  // namespace godwit::openib
