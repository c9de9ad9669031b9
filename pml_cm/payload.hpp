// Where a payload lies in its record, and how it gets in and out.
#pragma once

#include "godwit/shm/ring.hpp"
#include "operation.hpp"

namespace godwit::pml {

using Bytes = std::span<const std::byte>;

/// From this size on, a payload starts on a cache line of a ring.
inline constexpr std::size_t long_payload = 2 * KiB;
inline constexpr std::size_t padded_header = cache_line - shm::Ring::header_size;

[[nodiscard]] inline std::size_t payload_offset(std::size_t header_bytes, std::size_t bytes) {
  return bytes < long_payload ? header_bytes : padded_header;
}

template <class Head>
[[nodiscard]] Bytes payload_after(Bytes record) {
  static_assert(sizeof(Head) <= padded_header);
  return record.subspan(record.size() < padded_header + long_payload ? sizeof(Head)
                                                                     : padded_header);
}

/// Like `pack` and `unpack`, but for memory that another core has used last and will use next.
void put_payload(Cursor& from, std::byte* to, std::size_t bytes);
void take_payload(Cursor& to, Bytes payload);
/// Fills the start of the call's buffer.
void take_payload(Call call, Bytes payload);

}  // namespace godwit::pml
