// What keeps accumulates on a process's memory apart, whoever performs them: the owner, a
// neighbour, or a distant rank through the adapter.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "godwit/core/memory.hpp"

namespace godwit::rma {

/// Lives in its process's shared memory, and starts as zeros. An accumulate holds the lock of each
/// stripe of addresses that it touches, with two exceptions.
///
/// Where several threads keep updating single words, the lock's own cache line would cost more
/// than the data's. Such a stripe is opened: words are then updated by the processor's atomics,
/// each from a seat. Whoever next needs the lock closes the stripe and waits for the seats.
///
/// The adapter has one lock of its own for all stripes, since its atomics may not mix with the
/// processors'. Each side first takes its own and then reads the other's, so at most one goes on.
struct RangeLocks {
  using Mask = std::uint32_t;
  static constexpr std::size_t granule = 64 * KiB;
  static constexpr std::size_t stripe_count = 16;
  static constexpr std::size_t seat_count = 32;

  struct alignas(line_pair) Lock {
    /// Odd while held. It grows with every use, so a reader can do without the lock.
    std::atomic<std::uint64_t> version;
    // The rest is for stripes, and changes only under their lock.
    std::atomic<bool> open;
    std::uint8_t handovers;
    Address last_holder;

    [[nodiscard, gnu::always_inline]] bool try_take() {
      // Sequentially consistent, so that the other side's word is read only afterwards.
      if ((version.fetch_or(1) & 1) != 0) [[unlikely]] {
        return false;
      }
      order_stores();  // For readers: the odd version shows before any new data.
      return true;
    }
    [[gnu::always_inline]] void release() {
      version.store(version.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }
    [[nodiscard, gnu::always_inline]] bool held() const { return (version.load() & 1) != 0; }

    /// By the holder of a stripe, when it has updated a single word.
    [[gnu::always_inline]] void note_word_update() {
      const Address holder = address_of(__builtin_thread_pointer()) + place_on_node;
      if (holder == last_holder) [[likely]] {
        return;
      }
      last_holder = holder;
      // Release pairs with the load from a seat, for this holder's update.
      if (++handovers >= handovers_to_open) open.store(true, std::memory_order_release);
    }
  };
  std::array<Lock, stripe_count> stripes;
  std::array<Lock, seat_count> seats;
  Lock adapter;

  /// Tells this process from its neighbours. Only speed depends on it.
  [[gnu::visibility("hidden")]] static constinit inline std::size_t place_on_node = 0;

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
    for (; mask != 0; mask &= mask - 1) stripes[std::countr_zero(mask)].release();
  }

  /// Fails for an open stripe too.
  [[nodiscard, gnu::always_inline]] bool try_lock(Lock& stripe) const {
    if (!stripe.try_take()) return false;
    if (!adapter.held() && !stripe.open.load(std::memory_order_relaxed)) [[likely]] {
      return true;
    }
    stripe.release();
    return false;
  }

  /// A seat from which to update a word of the stripe, or null if the stripe must be locked.
  [[nodiscard]] Lock* try_seat(const Lock& stripe);

  /// A reader without the lock notes these first, and afterwards asks whether it was undisturbed.
  struct Versions {
    std::uint64_t stripe;
    std::uint64_t adapter;
  };
  [[nodiscard, gnu::always_inline]] Versions versions(const Lock& stripe) const {
    return {stripe.version.load(std::memory_order_acquire),
            adapter.version.load(std::memory_order_acquire)};
  }
  [[nodiscard, gnu::always_inline]] bool undisturbed(const Lock& stripe, Versions before) const {
    order_loads_before_loads();
    const bool open = stripe.open.load(std::memory_order_acquire);
    const Versions after = versions(stripe);
    return !open && ((before.stripe | before.adapter) & 1) == 0 && after.stripe == before.stripe &&
           after.adapter == before.adapter;
  }

 private:
  /// Enough to pay for a closing, should one follow.
  static constexpr std::uint8_t handovers_to_open = 32;
  void close(Lock& stripe);
};

}  // namespace godwit::rma
