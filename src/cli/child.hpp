// Runs another program to its end and keeps what it prints.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace godwit::cli {

struct Outcome {
  std::string output;
  std::string errors;
  std::string failure;  // How it ended, unless with status 0.
};

/// Looks the program up on the PATH, and ends it after `patience`.
[[nodiscard]] Outcome capture(std::vector<std::string> command, std::chrono::seconds patience);

}  // namespace godwit::cli
