#include "bench_display.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <format>

namespace godwit::cli::bench {
namespace {

void redraw(const std::string& line) {
  if (isatty(STDERR_FILENO) == 1) std::fprintf(stderr, "\r%.79s\033[K", line.c_str());
}

std::string duration(double nanoseconds) {
  if (nanoseconds == 0) return "-";
  if (nanoseconds < 1e3) return std::format("{:.1f} ns", nanoseconds);
  if (nanoseconds < 1e6) return std::format("{:.2f} us", nanoseconds / 1e3);
  return std::format("{:.2f} ms", nanoseconds / 1e6);
}

std::string times(double ratio) { return ratio == 0 ? "-" : std::format("{:.2f}x", ratio); }

constexpr std::string_view case_row = "{:<40} {:>10} {:>10} {:>9} {:>9}  {}\n";
constexpr std::string_view group_row = "{:<15} {:>7} {:>8} {:>7} {:<7} {:>7}  {}\n";

std::string row_of(const Comparison& one) {
  std::string notes = one.failure.empty() ? one.best_peer : "FAILED: " + one.failure;
  if (!one.unmatched.empty()) notes += " (no like sample of " + one.unmatched.front() + ")";
  const std::string ratio = one.has_ratio() ? times(one.ratio()) : "-";
  return std::format(case_row, one.name, duration(one.time), duration(one.best_time),
                     ratio + (one.unmatched.empty() ? " " : "?"), duration(one.crossing), notes);
}

std::string row_of(const Group& group) {
  const Summary summary = summarise(group);
  std::string notes = summary.worst_case;
  if (summary.failed > 0) notes += std::format(" ({} FAILED)", summary.failed);
  return std::format(group_row, group.pattern,
                     std::format("{}/{}", summary.counted, group.cases.size()), times(summary.mean),
                     times(group.target.value_or(0)), summary.verdict, times(summary.worst), notes);
}

std::string losses(const Report& report) {
  std::map<std::string, std::string> cases_by_loss;
  for (const Group& group : report.groups) {
    for (const Comparison& one : group.cases) {
      for (const auto& [peer, failure] : one.lost) {
        cases_by_loss[std::format("{} {}", peer, failure)] += " " + one.name;
      }
    }
  }
  std::string text = cases_by_loss.empty() ? "" : "\n";
  for (const auto& [loss, cases] : cases_by_loss) text += std::format("{}:{}\n", loss, cases);
  return text;
}

std::string escaped(const std::string& text) {
  std::string result;
  for (const char c : text) result += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string{c};
  return result;
}

/// One row for each group, with ratios along a logarithmic axis.
class Chart {
 public:
  explicit Chart(const Report& report) : report_{report} {
    for (const Group& group : report.groups) {
      for (const Comparison& one : group.cases) {
        if (!one.counts()) continue;
        lowest_ = std::min(lowest_, static_cast<int>(std::floor(std::log2(one.ratio()))));
        highest_ = std::max(highest_, static_cast<int>(std::ceil(std::log2(one.ratio()))));
      }
    }
  }

  [[nodiscard]] std::string svg() const {
    const int bottom = top + row_height * static_cast<int>(report_.groups.size());
    const std::string rival = report_.peers.size() == 1 ? report_.peers[0] : "the best peer";
    std::string text = std::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
        R"( font-family="sans-serif" font-size="13" fill="#222">)"
        "\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n",
        right + 80, bottom + 34);
    text += label(16, 24, "start", std::format("Speed of {} over {}", report_.subject, rival));
    text += label(16, 42, "start", "A dot is one case. A bar ends at its group's geometric mean.");
    for (int power = lowest_; power <= highest_; ++power) {
      const double ratio = std::exp2(power);
      text += std::format("<path d=\"M{:.1f} {}V{}\" stroke=\"{}\"/>\n", x(ratio), top, bottom,
                          power == 0 ? "#222" : "#ddd");
      text += label(x(ratio), bottom + 18, "middle", std::format("{:.4g}x", ratio));
    }
    int y = top + row_height / 2;
    for (const Group& group : report_.groups) {
      text += row(group, y);
      y += row_height;
    }
    return text + "</svg>\n";
  }

 private:
  static constexpr int left = 130;
  static constexpr int right = 720;
  static constexpr int top = 56;
  static constexpr int row_height = 36;

  [[nodiscard]] double x(double ratio) const {
    return left + (right - left) * (std::log2(ratio) - lowest_) / (highest_ - lowest_);
  }

  static std::string label(double x, int y, const char* anchor, const std::string& text) {
    return std::format("<text x=\"{:.1f}\" y=\"{}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor,
                       escaped(text));
  }

  [[nodiscard]] std::string row(const Group& group, int y) const {
    const Summary summary = summarise(group);
    std::string text = label(left - 14, y + 4, "end", group.pattern) +
                       label(right + 66, y + 4, "end", times(summary.mean));
    if (summary.counted == 0) return text;
    text += std::format("<path d=\"M{:.1f} {}H{:.1f}\" stroke=\"#a8cdec\" stroke-width=\"24\"/>\n",
                        x(1), y, x(summary.mean));
    int dots = 0;
    for (const Comparison& one : group.cases) {
      if (!one.counts()) continue;
      text += std::format(R"(<circle cx="{:.1f}" cy="{}" r="2.5" fill="#0b4f8a" opacity=".7">)"
                          "<title>{} {}</title></circle>\n",
                          x(one.ratio()), y + 4 * (dots++ % 5 - 2), escaped(one.name),
                          times(one.ratio()));
    }
    return text;
  }

  const Report& report_;
  int lowest_ = -1;  // The axis' ends, as powers of two.
  int highest_ = 1;
};

}  // namespace

ProgressBar::~ProgressBar() { redraw(""); }

void ProgressBar::advance(const std::string& label) {
  constexpr size_t width = 20;
  total_ = std::max(total_, ++done_);
  redraw(std::format("[{:<{}}] {:>3}% {}", std::string(width * done_ / total_, '#'), width,
                     100 * done_ / total_, label));
}

std::string as_tables(const Report& report) {
  std::string text = std::format(case_row, "case", report.subject, "best peer", "ratio ",
                                 "crossing", "which peer");
  for (const Group& group : report.groups) {
    for (const Comparison& one : group.cases) text += row_of(one);
  }
  text += losses(report);
  if (!report.floors.empty()) text += "\n";
  for (const auto& [name, value, most] : report.floors) {
    text += std::format("{:<50} {:>10}{}\n", name, most ? times(value) : duration(value),
                        most ? ", target at most " + times(*most) : "");
  }
  text += "\n" + std::format(group_row, "group", "cases", "mean", "target", "", "worst", "");
  for (const Group& group : report.groups) text += row_of(group);
  return text;
}

std::string as_svg(const Report& report) { return Chart{report}.svg(); }

}  // namespace godwit::cli::bench
