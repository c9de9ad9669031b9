// How an origin does an absent target's part by RDMA. These calls hold the engine's lock and wait,
// but only for adapters and for holders of range locks, so they end soon whatever others do.
#pragma once

#include "batch.hpp"
#include "godwit/core/endpoint.hpp"
#include "godwit/core/status.hpp"
#include "godwit/mca/job.hpp"

namespace godwit::rma {

class Engine;
struct Target;

struct Revocation {
  std::uint64_t generation;
  std::uint64_t last_taken_up;
};

/// Accumulates into one aligned 8-byte element, by the adapter's atomics.
void update_by_adapter(Engine& engine, RemoteRef word, const Piece& element);

/// After this the target performs none of this origin's batches beyond `last_taken_up`.
[[nodiscard]] Revocation revoke_batches(Engine& engine, ProcessId target);

/// `targets` has one entry for each command.
[[nodiscard]] Status take_over(Engine& engine, ProcessId process, BatchReader commands,
                               std::span<Target* const> targets);

/// Calls `visit(first address, second address, bytes)` for each stretch that is contiguous in both.
template <class Visit>
void for_each_block_pair(Cursor& first, Cursor& second, std::size_t bytes, Visit visit) {
  while (bytes > 0) {
    const Run outer = first.take(bytes);
    bytes -= outer.bytes();
    for (std::size_t index = 0; index < outer.count; ++index) {
      for (std::size_t done = 0; done < outer.length;) {
        const Run inner = second.take(outer.length - done);
        for (std::size_t block = 0; block < inner.count; ++block, done += inner.length) {
          visit(outer.block(index) + done, inner.block(block), inner.length);
        }
      }
    }
  }
}

}  // namespace godwit::rma
