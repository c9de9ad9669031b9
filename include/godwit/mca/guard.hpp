// Open MPI's structures change with its configure options while its API version stays the same.
#pragma once

#include <string>

namespace godwit::mca {

/// How the running Open MPI differs from the one that this build was made for; empty if it does
/// not. Touches no structure whose layout could differ.
[[nodiscard]] const std::string& layout_mismatch();

}  // namespace godwit::mca
