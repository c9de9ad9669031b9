// The thread that connects, hears the adapter's events and stands in for an absent program.
#pragma once

#include <thread>

#include "connector.hpp"

namespace godwit::openib {

/// It never calls Open MPI, and runs none of its callbacks.
class ServiceThread {
 public:
  ServiceThread(const Device& device, Engine& engine, Connector& connector);
  ServiceThread(const ServiceThread&) = delete;
  ServiceThread& operator=(const ServiceThread&) = delete;
  ~ServiceThread();

 private:
  void run();
  void serve();
  void handle(const ibv_async_event& event);

  const Device& device_;
  Engine& engine_;
  Connector& connector_;
  int stop_;
  std::thread thread_;
};

}  // namespace godwit::openib
