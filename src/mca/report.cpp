#include "godwit/mca/report.hpp"

#include <algorithm>
#include <iomanip>
#include <mutex>
#include <sstream>
#include <vector>

#include "godwit/mca/component.hpp"
#include "godwit/mca/counter.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::mca {
namespace {

constexpr std::size_t most_lines = 256;
constexpr std::size_t longest_line = 1000;

struct Line {
  std::string words;
  std::uint64_t times;
};

struct Notes {
  std::mutex mutex;
  std::vector<Line> lines;  // In the order of their first appearance.
  std::uint64_t left_out = 0;
};

Notes& notes() {
  // Never destroyed: MPI_Finalize may run from an exit handler.
  static auto* const kept = new Notes;
  return *kept;
}

constinit bool scheduled = false;

// A counter's name is its component or layer, an underscore, and the path that it counts.
void describe_counters(std::ostream& out) {
  std::string_view heading;
  for (const Counter* counter : Counter::all()) {
    const std::uint64_t count = counter->read();
    if (count == 0) continue;
    const std::string_view name = counter->name();
    const std::string_view group = name.substr(0, name.find('_'));
    if (group != heading) out << "\n  " << (heading = group);
    out << "\n    " << std::left << std::setw(28) << name << std::right << std::setw(12) << count
        << "  " << counter->help();
  }
}

void describe_notes(std::ostream& out) {
  const std::scoped_lock lock{notes().mutex};
  for (const auto& [words, times] : notes().lines) {
    out << "\n  " << words;
    if (times > 1) out << " (" << times << " times)";
  }
  if (notes().left_out > 0) out << "\n  and " << notes().left_out << " more lines";
}

void print_report(void* /*unused*/) {
  scheduled = false;
  guarded([] {
    std::string body = report_body();
    if (body.empty()) {
      body = any_component_wanted()
                 ? "\n  Godwit carried nothing. `godwit info` shows which components can run"
                 : "\n  No Godwit component was asked for. Start the job with `godwit exec`";
    }
    // One write, so that the reports of different ranks do not interleave.
    warn(text("report, with pml ", mca_pml_base_selected_component.pmlm_version.mca_component_name,
              body));
    return OPAL_SUCCESS;
  });
}

}  // namespace

void report_line(std::string line) {
  if (!settings().report.on()) return;
  line.resize(std::min(line.size(), longest_line));
  const std::scoped_lock lock{notes().mutex};
  auto& lines = notes().lines;
  if (const auto same = std::ranges::find(lines, line, &Line::words); same != lines.end()) {
    ++same->times;
  } else if (lines.size() < most_lines) {
    lines.push_back({std::move(line), 1});
  } else {
    ++notes().left_out;
  }
}

std::string report_body() {
  std::ostringstream out;
  describe_counters(out);
  describe_notes(out);
  return out.str();
}

void schedule_report() {
  if (scheduled || !settings().report.on()) return;
  if (opal_process_info.my_name.vpid >= settings().report_ranks.value()) return;
  scheduled = true;
  // Cleanups run last to first, so this one follows those of windows and communicators.
  opal_finalize_append_cleanup(print_report, "godwit report", nullptr);
}

}  // namespace godwit::mca
