// godwit info: what this installation can do on this machine, and what stands in its way.
#pragma once

#include <iosfwd>
#include <nlohmann/json_fwd.hpp>

namespace godwit::cli {

/// Prints the facts, as JSON or for people. Returns 1 if a component that was built cannot load.
[[nodiscard]] int show_info(bool as_json);

/// Lays out for people the same facts that --json prints.
void print_facts(const nlohmann::ordered_json& facts, std::ostream& out);

}  // namespace godwit::cli
