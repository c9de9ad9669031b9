// Runs the contenders of the benchmark in turns, and compares the first with the best of the rest.
#pragma once

#include <string>
#include <vector>

#include "bench_compare.hpp"
#include "bench_launch.hpp"

namespace godwit::cli::bench {

struct Plan {
  std::vector<Contender> contenders;  ///< The subject, and then its peers.
  std::vector<Group> groups;  ///< Each takes the cases that match it, if no earlier one has.
  Names cases;
  Names floor_cases;  ///< For the subject alone.
  Pace pace;
  int turns = 4;
  std::string samples_file;  ///< If set, the peers' samples are added to it.
  std::string only;          ///< If set, only contenders that match run, and the file is read.
};

[[nodiscard]] Report hold_contest(const Plan& plan);

}  // namespace godwit::cli::bench
