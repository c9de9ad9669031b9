// Runs the benchmark program under a contender's launcher, and outlives its hangs and crashes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench_compare.hpp"

namespace godwit::cli::bench {

using Names = std::vector<std::string>;

struct Contender {
  std::string name;
  std::string command;  ///< Shell words that start the benchmark program on its ranks.
};

struct Pace {
  double scale = 0.3;  ///< Multiplies the time that each case is sampled for.
  int limit = 5;       ///< Seconds after which a batch of rounds counts as hung.
};

/// The cases of `program` that match any of the patterns, or all of them if there is none.
[[nodiscard]] Names list_cases(const std::string& program, const Names& patterns);

/// Calls `done` once for each case. Throws if the command does not get as far as the first case.
void run_cases(const Contender& contender, const Names& cases, Pace pace,
               const std::function<void(const std::string& name, const Outcome&)>& done);

}  // namespace godwit::cli::bench
