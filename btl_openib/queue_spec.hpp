// The grammar of btl_openib_receive_queues, as Open MPI 4.1 knew it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace godwit::openib {

inline constexpr std::size_t max_queues = 8;

enum class QueueKind : char { per_peer = 'P', shared = 'S', xrc = 'X' };

/// One size class of messages. Optional fields have their defaults filled in.
struct QueueSpec {
  QueueKind kind;
  std::uint32_t size;           ///< Bytes in each buffer.
  std::uint32_t buffers;        ///< With a P queue's reserved ones.
  std::uint32_t low_watermark;  ///< Used buffers go back when only this many are left.
  std::uint32_t sends;          ///< How many sends to one peer may be outstanding.
  std::uint32_t initial;        ///< Buffers at the start.
  std::uint32_t limit;          ///< A shared queue doubles when it falls below this; 0 is never.

  bool operator==(const QueueSpec&) const = default;
};

/// Throws a BadSetting that names the field at fault and the remedy.
[[nodiscard]] std::vector<QueueSpec> parse_queues(std::string_view typed);

}  // namespace godwit::openib
