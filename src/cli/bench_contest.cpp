#include "bench_contest.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <stdexcept>

#include "bench_display.hpp"
#include "bench_json.hpp"

namespace godwit::cli::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int most_rematches = 4;

// The cases that each contender runs before the next one starts. More would let the machine change
// between samples that are compared, and fewer would spend the time on starting jobs.
constexpr size_t heat_size = 85;

bool matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), FNM_LEADING_DIR) == 0;
}

class Contest {
 public:
  explicit Contest(const Plan& plan) : plan_{plan}, subject_{plan.contenders.front()} {
    Names left = plan.cases;
    for (const Group& group : plan.groups) {
      Names members;
      for (const std::string& name : left) {
        if (matches(group.pattern, name)) members.push_back(name);
      }
      for (const std::string& name : members) std::erase(left, name);
      if (!members.empty()) entries_.push_back({&group, members});
      for (const std::string& name : members) {
        if (heats_.empty() || heats_.back().size() == heat_size) heats_.emplace_back();
        heats_.back().push_back(name);
      }
    }
    if (heats_.empty()) throw std::runtime_error{"none of the chosen cases is in a group"};
    if (std::ranges::none_of(plan.contenders, [&](const auto& one) { return runs(one); })) {
      throw std::runtime_error{"no contender's name matches --only " + plan.only};
    }
    if (!plan.only.empty()) read_samples();
    if (plan.samples_file.empty()) return;
    saved_.open(plan.samples_file, std::ios::app);
    if (!saved_) throw std::runtime_error{"cannot write " + plan.samples_file};
  }

  void take_turns() {
    const auto runners =
        std::ranges::count_if(plan_.contenders, [&](auto& one) { return runs(one); });
    for (const Names& heat : heats_) progress_.expect(plan_.turns * runners * heat.size());
    progress_.expect(plan_.floor_cases.size());
    run(subject_, plan_.floor_cases);
    for (int turn = 0; turn < plan_.turns; ++turn) {
      for (const Names& heat : heats_) {
        for (const Contender& contender : plan_.contenders) run(contender, heat);
      }
    }
  }

  /// Runs the unsure cases again: on the subject, and then on each peer that lacks samples like
  /// these newest ones, since the cores are likely to stay where they are now.
  void rematch(Clock::time_point deadline) {
    for (const Names& heat : heats_) {
      if (Clock::now() > deadline) return;
      Names unsure = heat;
      std::erase_if(unsure, [&](auto& name) { return comparison(name).unmatched.empty(); });
      progress_.expect(unsure.size());
      run(subject_, unsure);
      for (const Contender& peer : plan_.contenders) {
        Names cases = unsure;
        std::erase_if(cases, [&](const std::string& name) {
          const Names lacking = compare(name, newest_[name], peers_on(name)).unmatched;
          return std::ranges::find(lacking, peer.name) == lacking.end();
        });
        progress_.expect(cases.size());
        run(peer, cases);
      }
    }
  }

  [[nodiscard]] Report report() {
    Report report{.subject = subject_.name};
    for (const Contender& peer : plan_.contenders) {
      if (&peer != &subject_) report.peers.push_back(peer.name);
    }
    for (const auto& [group, members] : entries_) {
      report.groups.push_back(*group);
      for (const auto& name : members) report.groups.back().cases.push_back(comparison(name));
    }
    if (!plan_.floor_cases.empty()) report.floors = floors(outcomes_[subject_.name]);
    return report;
  }

 private:
  [[nodiscard]] bool runs(const Contender& contender) const {
    return plan_.only.empty() || matches(plan_.only, contender.name);
  }

  void read_samples() {
    std::ifstream file{plan_.samples_file};
    for (std::string line; std::getline(file, line);) {
      const std::optional<Record> record = parse_record(line);
      if (record && record->contender != subject_.name) {
        outcomes_[record->contender][record->name].merge(record->outcome);
      }
    }
  }

  void run(const Contender& contender, const Names& cases) {
    if (!runs(contender)) return;
    Outcomes& outcomes = outcomes_[contender.name];
    Names open;
    for (const std::string& name : cases) {
      if (outcomes[name].failure.empty()) {
        open.push_back(name);
      } else {
        progress_.advance(contender.name);
      }
    }
    run_cases(contender, open, plan_.pace, [&](const std::string& name, const Outcome& outcome) {
      outcomes[name].merge(outcome);
      if (&contender == &subject_) {
        newest_[name] = outcome;
      } else if (saved_.is_open()) {
        saved_ << as_json(Record{contender.name, name, outcome}) << '\n' << std::flush;
      }
      progress_.advance(contender.name + " " + name);
    });
  }

  Outcomes peers_on(const std::string& name) {
    Outcomes peers;
    for (const Contender& peer : plan_.contenders) {
      if (&peer != &subject_) peers[peer.name] = outcomes_[peer.name][name];
    }
    return peers;
  }

  Comparison comparison(const std::string& name) {
    return compare(name, outcomes_[subject_.name][name], peers_on(name));
  }

  const Plan& plan_;
  const Contender& subject_;
  std::vector<std::pair<const Group*, Names>> entries_;
  std::vector<Names> heats_;
  std::map<std::string, Outcomes> outcomes_;  // By contender, and then by case.
  Outcomes newest_;                           // The subject's last run of each case.
  std::ofstream saved_;
  ProgressBar progress_;
};

}  // namespace

Report hold_contest(const Plan& plan) {
  Contest contest{plan};
  const Clock::time_point start = Clock::now();
  contest.take_turns();
  const Clock::time_point deadline = Clock::now() + (Clock::now() - start) / 2;
  for (int i = 0; plan.only.empty() && i < most_rematches; ++i) contest.rematch(deadline);
  return contest.report();
}

}  // namespace godwit::cli::bench
