// Error codes of Godwit's own, each in a standard class and with a text that names the cause.
#pragma once

#include <cstdint>
#include <string_view>

namespace godwit::part {

enum class Fault : std::uint8_t {
  no_partitions,
  out_of_range,
  readied_twice,
  inactive,
  not_a_send,
  not_a_receive,
  cancelled,
  totals_differ,
  sender_gone,
  bad_buffer,
  cannot_register,
  network_failed,
};

/// `detail` follows the cause in what MPI_Error_string gives.
[[nodiscard, gnu::cold]] int error_code(Fault fault, std::string_view detail = {});
[[nodiscard, gnu::cold]] int totals_differ(std::size_t sent, std::size_t expected);
/// Open MPI drops added codes when it finalizes.
void forget_error_codes();

}  // namespace godwit::part
