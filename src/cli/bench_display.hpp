// What a person sees of the benchmark: its progress, its tables and its chart.
#pragma once

#include <string>

#include "bench_compare.hpp"

namespace godwit::cli::bench {

/// A line on standard error, if that is a terminal.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void expect(size_t steps) { total_ += steps; }
  void advance(const std::string& label);

 private:
  size_t total_ = 0;
  size_t done_ = 0;
};

[[nodiscard]] std::string as_tables(const Report& report);
[[nodiscard]] std::string as_svg(const Report& report);

}  // namespace godwit::cli::bench
