// Every accumulate on a process's memory holds the lock of its address range, whoever performs it:
// the owner, a neighbour, or a distant rank through the adapter.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "godwit/core/memory.hpp"

namespace godwit::rma {

/// Lives in its process's shared memory, and starts as zeros. Each word is odd while it is held and
/// grows with every use, so a reader can do without the lock.
///
/// Processors update only the stripes, and the adapter only its own word, since their atomics may
/// not mix. Each side first takes its own and then reads the other's, so at most one goes on.
struct RangeLocks {
  using Mask = std::uint32_t;
  static constexpr std::size_t granule = 64 * KiB;
  static constexpr std::size_t stripe_count = 16;

  struct alignas(line_pair) Word {
    std::atomic<std::uint64_t> version;
  };
  std::array<Word, stripe_count> stripes;
  Word adapter;

  /// The stripes of the addresses in [low, high), which is not empty.
  [[nodiscard]] static Mask mask(Address low, Address high) {
    const std::size_t count = (high - 1) / granule - low / granule + 1;
    if (count >= stripe_count) return UINT16_MAX;
    return std::rotl(static_cast<std::uint16_t>((1U << count) - 1),
                     static_cast<int>(stripe_of(low)));
  }
  [[nodiscard]] static std::size_t stripe_of(Address address) {
    return address / granule % stripe_count;
  }

  /// Holders wait for nothing but the adapter, so this spins without calling Open MPI.
  void lock(Mask mask);
  void unlock(Mask mask) {
    for (; mask != 0; mask &= mask - 1) {
      std::atomic<std::uint64_t>& version = stripes[std::countr_zero(mask)].version;
      version.store(version.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }
  }

  /// Runs `update` under one stripe's lock.
  template <class Update>
  [[gnu::always_inline]] void update(std::size_t stripe, Update update) {
    if (!try_lock(stripe)) [[unlikely]] {
      lock(1U << stripe);
    }
    update();
    unlock(1U << stripe);
  }

  /// Runs `read`, and returns whether no accumulate ran in that stripe meanwhile.
  template <class Read>
  [[nodiscard, gnu::always_inline]] bool try_read(std::size_t stripe, Read read) const {
    const std::uint64_t own = stripes[stripe].version.load(std::memory_order_acquire);
    const std::uint64_t distant = adapter.version.load(std::memory_order_acquire);
    if (((own | distant) & 1) != 0) return false;
    read();
    order_loads_before_loads();
    return stripes[stripe].version.load(std::memory_order_relaxed) == own &&
           adapter.version.load(std::memory_order_relaxed) == distant;
  }

 private:
  [[nodiscard]] bool try_take(std::size_t stripe) {
    // Sequentially consistent, so that the adapter's word is read only afterwards.
    if ((stripes[stripe].version.fetch_or(1) & 1) != 0) return false;
    order_stores_before_stores();  // For try_read: the odd version shows before any new data.
    return true;
  }
  [[nodiscard]] bool adapter_holds() const { return (adapter.version.load() & 1) != 0; }
  [[nodiscard]] bool try_lock(std::size_t stripe) {
    if (!try_take(stripe)) return false;
    if (!adapter_holds()) return true;
    unlock(1U << stripe);
    return false;
  }
};

}  // namespace godwit::rma
