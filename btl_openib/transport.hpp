// Everything that one process holds on its port, in the order that it must be built.
#pragma once

#include "registration_cache.hpp"
#include "service_thread.hpp"

namespace godwit::openib {

class Transport {
 public:
  Transport(Port port, mca_btl_base_module_t& module);

  [[nodiscard]] const Queues& queues() const { return queues_; }
  [[nodiscard]] Engine& engine() { return engine_; }
  [[nodiscard]] RegistrationCache& registrations() { return registrations_; }

  /// Tells the job how to reach this process.
  void publish() const;
  /// For a process without a port. Its peers would wait seconds for a key that never comes.
  static void publish_absence();
  [[nodiscard]] bool can_reach(ProcessId peer) const;

 private:
  [[nodiscard]] std::unique_ptr<Connector> choose_connector();
  [[nodiscard]] std::optional<Card> card_of(ProcessId peer) const;
  void connect(ProcessId peer, unsigned queue);

  Device device_;
  RegistrationCache registrations_;
  Queues queues_;
  Engine engine_;
  Card card_;
  std::unique_ptr<Connector> connector_;
  ServiceThread service_;
};

}  // namespace godwit::openib
