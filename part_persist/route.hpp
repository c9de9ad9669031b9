// What a partitioned request asks of the path that carries it.
#pragma once

#include <memory>
#include <utility>

#include "godwit/core/copy.hpp"
#include "godwit/mca/job.hpp"
#include "godwit/mca/setting.hpp"
#include "ledger.hpp"

namespace godwit::part {

/// One side's buffer. Offsets count in its packed form, which is the same on both sides.
struct Buffer {
  Address address;
  Layout layout;
  std::size_t partitions;
  std::size_t partition_bytes;

  [[nodiscard]] std::size_t bytes() const { return layout.bytes; }
  /// Needs a contiguous layout.
  [[nodiscard]] std::byte* at(std::size_t offset) const {
    return pointer_to(address + layout.low + offset);
  }

  void read(std::size_t offset, std::byte* to, std::size_t bytes) const {
    if (layout.contiguous()) return copy_bytes(to, at(offset), bytes);
    pack_from(offset, to, bytes);
  }
  void write(std::size_t offset, const std::byte* from, std::size_t bytes) const {
    if (layout.contiguous()) return copy_bytes(at(offset), from, bytes);
    unpack_to(offset, from, bytes);
  }

 private:
  void pack_from(std::size_t offset, std::byte* to, std::size_t bytes) const;
  void unpack_to(std::size_t offset, const std::byte* from, std::size_t bytes) const;
};

/// A send and a receive match if these are equal, besides the two processes.
struct Match {
  std::array<std::uint64_t, 2> context;
  std::uint32_t tag;
  std::uint32_t sequence;  // How many such requests the same side had made before.
};

/// One end of a matched pair.
struct Side {
  Buffer buffer;
  ProcessId peer;
  Match match;
  Arrivals arrivals;  // Only a receive has any.
};

/// Where MPI_Pready puts a partition in one round.
struct Outlet {
  Flag* flags = nullptr;
  std::byte* stage = nullptr;  // Null if the data stays in the user's buffer.
  /// If set, it takes the offset up to which a long partition is staged so far.
  std::atomic<std::size_t>* frontier = nullptr;
};

/// A long copy to the stage is published in steps of this, so that the receiver can follow it.
inline constexpr std::size_t stage_step = 16 * KiB;

enum class Advance : std::uint8_t { idle, moved, done };

/// All calls come under the component's lock.
class Route {
 public:
  Route() = default;
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;
  virtual ~Route() = default;

  /// Rounds count from 1. A receive returns an empty outlet.
  virtual Outlet begin(std::uint64_t round) = 0;
  /// Never waits. Unless it is `urgent`, it may put work off to do more at once.
  [[nodiscard]] virtual Advance advance(bool urgent) = 0;
  /// For a receive that has not started: returns true once there is nothing more to prepare.
  [[nodiscard]] virtual bool prepare() { return true; }

  /// Once it is not 0, this round and all later ones are done, with that error.
  [[nodiscard]] int error() const { return error_; }
  Advance fail(int error) {
    error_ = error;
    return Advance::done;
  }

 private:
  int error_ = 0;
};

/// Thrown by a route that cannot be made.
struct RouteError {
  int code;
};

struct Settings {
  mca::Setting stage_limit = mca::Setting::number(
      "stage_limit", "32k", 0, 64 * MiB,
      "Largest buffer that MPI_Pready copies to shared or registered memory. A larger one is read "
      "where it lies");
  mca::Setting adaptive_limit = mca::Setting::number(
      "adaptive_limit", "4m", 0, 1024 * MiB,
      "Largest buffer that is staged all the same, in rounds where that measures faster than a "
      "copy by the kernel");
  mca::Setting use_rdma = mca::Setting::flag(
      "use_rdma", true, "Between nodes, read partitions by RDMA where a BTL offers it");
};

extern Settings settings;

}  // namespace godwit::part
