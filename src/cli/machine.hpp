// What the kernel allows the processes of this user.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace godwit::cli {

/// Why one rank could not copy from another with process_vm_readv; empty if it could.
[[nodiscard]] std::string cross_process_copy_obstacle();

/// The soft limit on an RLIMIT_ resource, or nothing if it is unlimited.
[[nodiscard]] std::optional<std::uint64_t> soft_limit(int resource);

/// A number from /proc/sys, such as "vm/max_map_count".
[[nodiscard]] std::optional<std::uint64_t> kernel_setting(const std::string& name);

}  // namespace godwit::cli
