// What godwit_report prints at the end of a job: the counters, and lines that components add.
#pragma once

#include <string>

namespace godwit::mca {

/// Adds a line, such as which path serves a window and what would be faster. Does nothing unless
/// godwit_report is on. Equal lines are counted, not repeated, and only the first few hundred
/// different ones are kept, so leave out addresses and serial numbers. Safe from any thread.
void report_line(std::string line);

/// The non-zero counters and the added lines, as the report prints them.
[[nodiscard]] std::string report_body();

/// Has Open MPI print the report when it finalizes. `admit` calls this, so components need not.
void schedule_report();

}  // namespace godwit::mca
