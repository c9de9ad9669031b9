// The benchmark's JSON: the program's lines, the lines of a file of samples, and the report.
#pragma once

#include <optional>
#include <string>

#include "bench_compare.hpp"

namespace godwit::cli::bench {

struct Record {
  std::string contender;  ///< Empty in the program's own lines.
  std::string name;
  Outcome outcome;
};

/// Nothing for any other line, such as a library's warning.
[[nodiscard]] std::optional<Record> parse_record(const std::string& line);

[[nodiscard]] std::string as_json(const Record& record);
[[nodiscard]] std::string as_json(const Report& report);

}  // namespace godwit::cli::bench
