// Messages for the user. Each names a cause and, where there is one, a remedy.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

namespace godwit {

/// Joins strings and numbers.
template <class... Parts>
[[nodiscard]] std::string text(const Parts&... parts) {
  std::string joined;
  auto append = [&joined]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      joined += std::to_string(part);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

/// What strerror says, safely from any thread.
[[nodiscard]] std::string describe_errno(int number);

namespace mca {

/// Prints to standard error, naming this host and rank.
void warn(std::string_view message);

/// For what every rank finds alike: prints on the first rank of each node, and each text once.
void warn_once(std::string_view message);

/// Prints, then ends the whole job.
[[noreturn]] void fatal(std::string_view message);

}  // namespace mca
}  // namespace godwit
