#include "bench_compare.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace godwit::cli::bench {
namespace {

// Noise moves a crossing time by a tenth or so, and a move of the cores by a factor of 2 to 5.
constexpr double likeness = 1.3;

bool alike(double a, double b) { return a <= b * likeness && b <= a * likeness; }

// The first decile. Whatever else the machine does only adds time, and often for a whole turn, so
// this repeats far better than the median; and unlike the least, it forgives one lucky sample.
double typical(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 10];
}

std::vector<double> times_at(const Outcome& outcome, double crossing) {
  std::vector<double> times;
  for (const Sample& sample : outcome.samples) {
    if (alike(sample.crossing_before, crossing) && alike(sample.crossing_after, crossing)) {
      times.push_back(sample.time);
    }
  }
  return times;
}

// At best, a time falls in proportion to the crossing time; it never falls when that grows.
double least_possible_time(const Outcome& outcome, double crossing) {
  std::vector<double> times;
  for (const Sample& sample : outcome.samples) {
    const double taken_at = std::max(sample.crossing_before, sample.crossing_after);
    times.push_back(taken_at > crossing ? sample.time * crossing / taken_at : sample.time);
  }
  return times.empty() ? 0 : typical(times);
}

struct Candidate {
  Comparison comparison;
  size_t evidence;  // The samples behind the weaker of the two times.

  [[nodiscard]] bool beats(const Candidate& other) const {
    const size_t mine = comparison.unmatched.size();
    const size_t theirs = other.comparison.unmatched.size();
    return mine != theirs ? mine < theirs : evidence > other.evidence;
  }
};

Candidate compare_at(double crossing, const std::vector<double>& own, const Outcomes& peers) {
  Candidate candidate{{.time = typical(own), .crossing = crossing}, own.size()};
  Comparison& result = candidate.comparison;
  double best = std::numeric_limits<double>::infinity();
  for (const auto& [peer, outcome] : peers) {
    const std::vector<double> times = times_at(outcome, crossing);
    if (!outcome.failure.empty() || times.empty() || typical(times) >= best) continue;
    result.best_time = best = typical(times);
    result.best_peer = peer;
    candidate.evidence = std::min(own.size(), times.size());
  }
  for (const auto& [peer, outcome] : peers) {
    if (outcome.failure.empty() && times_at(outcome, crossing).empty() &&
        least_possible_time(outcome, crossing) < best) {
      result.unmatched.push_back(peer);
    }
  }
  return candidate;
}

// Tries each crossing time that the subject met.
std::optional<Candidate> best_candidate(const Outcome& subject, const Outcomes& peers) {
  std::optional<Candidate> best;
  for (const Sample& sample : subject.samples) {
    const std::vector<double> own = times_at(subject, sample.crossing_after);
    if (own.empty()) continue;
    Candidate candidate = compare_at(sample.crossing_after, own, peers);
    if (!best || candidate.beats(*best)) best = std::move(candidate);
  }
  return best;
}

std::optional<Comparison> alone(const Outcomes& by_case, const std::string& name) {
  if (!by_case.contains(name)) return {};
  Comparison result = compare(name, by_case.at(name), {});
  if (result.time == 0) return {};
  return result;
}

}  // namespace

void Outcome::merge(const Outcome& more) {
  samples.insert(samples.end(), more.samples.begin(), more.samples.end());
  if (failure.empty()) failure = more.failure;
}

Comparison compare(const std::string& name, const Outcome& subject, const Outcomes& peers) {
  Comparison result;
  if (!subject.failure.empty()) {
    result.failure = subject.failure;
  } else if (auto candidate = best_candidate(subject, peers)) {
    result = std::move(candidate->comparison);
  } else {
    for (const auto& [peer, outcome] : peers) {
      if (outcome.failure.empty()) result.unmatched.push_back(peer);
    }
  }
  result.name = name;
  for (const auto& [peer, outcome] : peers) {
    if (!outcome.failure.empty()) result.lost[peer] = outcome.failure;
  }
  return result;
}

Summary summarise(const Group& group) {
  Summary summary;
  double logarithms = 0;
  for (const Comparison& one : group.cases) {
    summary.failed += one.failure.empty() ? 0 : 1;
    summary.unmatched += one.unmatched.empty() ? 0 : 1;
    if (!one.counts()) continue;
    logarithms += std::log(one.ratio());
    if (summary.counted++ == 0 || one.ratio() < summary.worst) {
      summary.worst = one.ratio();
      summary.worst_case = one.name;
    }
  }
  const bool measured = summary.counted > 0;
  if (measured) summary.mean = std::exp(logarithms / summary.counted);
  if (!group.target) return summary;
  if (summary.failed > 0 || (measured && summary.worst < least_ratio)) {
    summary.verdict = "missed";
  } else if (!measured || summary.unmatched > 0) {
    summary.verdict = "unsure";
  } else {
    summary.verdict = summary.mean >= *group.target ? "met" : "missed";
  }
  return summary;
}

std::vector<Floor> floors(const Outcomes& subject_by_case) {
  std::vector<Floor> found;
  for (const auto& entry : subject_by_case) {
    if (!entry.first.starts_with("floor/")) continue;
    if (const auto floor = alone(subject_by_case, entry.first)) {
      found.push_back({entry.first, floor->time, {}});
    }
  }
  if (const auto send = alone(subject_by_case, "p2p/send/8"); send && send->crossing > 0) {
    found.push_back({"one cache-line crossing", send->crossing, {}});
    found.push_back({"p2p/send/8 over one crossing", send->time / send->crossing, 1.2});
  }
  const auto calls = alone(subject_by_case, "floor/pready/1000");
  for (const auto& [cut, whole] :
       {std::pair{"part/1000x64", "part/1x64000"}, std::pair{"part/1000x1K", "part/1x1000K"}}) {
    if (!calls || !subject_by_case.contains(cut) || !subject_by_case.contains(whole)) continue;
    const Comparison pair =
        compare(cut, subject_by_case.at(cut), {{whole, subject_by_case.at(whole)}});
    if (!pair.counts()) continue;
    found.push_back({std::string{cut} + ", less the calls, over " + whole,
                     (pair.time - calls->time) / pair.best_time, 1.5});
  }
  return found;
}

}  // namespace godwit::cli::bench
