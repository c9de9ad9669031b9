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
    for (; mask != 0; mask &= mask - 1) unlock(stripes[std::countr_zero(mask)]);
  }

  [[nodiscard, gnu::always_inline]] bool try_lock(Word& stripe) const {
    if (!try_take(stripe)) return false;
    if (!adapter_holds()) [[likely]] {
      return true;
    }
    unlock(stripe);
    return false;
  }
  [[gnu::always_inline]] static void unlock(Word& stripe) {
    stripe.version.store(stripe.version.load(std::memory_order_relaxed) + 1,
                         std::memory_order_release);
  }

  /// A reader without the lock notes these first, and afterwards asks whether it was undisturbed.
  struct Versions {
    std::uint64_t stripe;
    std::uint64_t adapter;
  };
  [[nodiscard, gnu::always_inline]] Versions versions(const Word& stripe) const {
    return {stripe.version.load(std::memory_order_acquire),
            adapter.version.load(std::memory_order_acquire)};
  }
  [[nodiscard, gnu::always_inline]] bool undisturbed(const Word& stripe, Versions before) const {
    order_loads_before_loads();
    const Versions after = versions(stripe);
    return ((before.stripe | before.adapter) & 1) == 0 && after.stripe == before.stripe &&
           after.adapter == before.adapter;
  }

 private:
  [[nodiscard, gnu::always_inline]] static bool try_take(Word& stripe) {
    // Sequentially consistent, so that the adapter's word is read only afterwards.
    if ((stripe.version.fetch_or(1) & 1) != 0) [[unlikely]] {
      return false;
    }
    order_stores_before_stores();  // For readers: the odd version shows before any new data.
    return true;
  }
  [[nodiscard, gnu::always_inline]] bool adapter_holds() const {
    return (adapter.version.load() & 1) != 0;
  }
};

}  // namespace godwit::rma
