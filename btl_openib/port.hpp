// The choice of the one port that a process uses.
#pragma once

#include <optional>
#include <string>

#include "verbs.hpp"

namespace godwit::openib {

struct Port {
  std::shared_ptr<ibv_context> context;
  std::string device_name;
  std::uint8_t number = 0;
  ibv_device_attr limits{};
  ibv_port_attr state{};

  /// Such as "mlx5_0:1".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::uint32_t megabits_per_second() const;
};

/// The active port nearest to this process, of those that the parameters allow.
[[nodiscard]] std::optional<Port> choose_port();

}  // namespace godwit::openib
