// Turns the benchmark's samples into ratios, comparing only samples taken under like conditions.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace godwit::cli::bench {

/// A group with a target also misses it if any one case is below this ratio.
inline constexpr double least_ratio = 0.9;

/// All in nanoseconds. The crossings are a cache line's, or 0 where they cannot be measured.
struct Sample {
  double time;
  double crossing_before;
  double crossing_after;
};

/// What one contender did on one case.
struct Outcome {
  std::vector<Sample> samples;
  std::string failure;  ///< Empty unless it hung, crashed or gave wrong data, which loses the case.

  void merge(const Outcome& more);
};

/// By the names of cases or of contenders.
using Outcomes = std::map<std::string, Outcome>;

struct Comparison {
  std::string name;
  std::string failure;  ///< The subject's.
  double time = 0;      ///< The subject's.
  double crossing = 0;  ///< Around which the samples were chosen.
  std::string best_peer;
  double best_time = 0;
  /// Peers with no sample at this crossing time, which might have been the best.
  std::vector<std::string> unmatched;
  std::map<std::string, std::string> lost;  ///< Peers' failures.

  [[nodiscard]] bool has_ratio() const { return failure.empty() && !best_peer.empty(); }
  [[nodiscard]] bool counts() const { return has_ratio() && unmatched.empty(); }
  [[nodiscard]] double ratio() const { return best_time / time; }
};

[[nodiscard]] Comparison compare(const std::string& name, const Outcome& subject,
                                 const Outcomes& peers);

struct Group {
  std::string pattern;
  std::optional<double> target;
  std::vector<Comparison> cases;
};

struct Summary {
  int counted = 0;
  int unmatched = 0;
  int failed = 0;
  double mean = 0;  ///< Geometric, of the cases that count.
  double worst = 0;
  std::string worst_case;
  std::string verdict;  ///< "met", "missed" or "unsure"; empty without a target.
};

[[nodiscard]] Summary summarise(const Group& group);

/// What the hardware allows, or how near to that the subject comes.
struct Floor {
  std::string name;
  double value;
  std::optional<double> most;  ///< Set where the value is a ratio, and not nanoseconds.
};

[[nodiscard]] std::vector<Floor> floors(const Outcomes& subject_by_case);

struct Report {
  std::string subject;
  std::vector<std::string> peers;
  std::vector<Group> groups;
  std::vector<Floor> floors;
};

}  // namespace godwit::cli::bench
