// Counts of what each path carried. They are MPI_T performance variables, named godwit_NAME.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace godwit::mca {

/// Declare one at namespace scope; `register_component` publishes it.
class Counter {
 public:
  Counter(const char* name, const char* help) noexcept;
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;

  /// As cheap as a plain increment, and so exact only under the caller's lock.
  void add(std::uint64_t amount = 1) {
    value_.store(value_.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t read() const;
  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] const char* help() const { return help_; }

  [[nodiscard]] static std::vector<Counter*> all();
  /// For a path that counts elsewhere: `collect` runs before each read, and adds what it has.
  static void set_collector(void (*collect)());

 private:
  std::atomic<std::uint64_t> value_{0};
  const char* name_;
  const char* help_;
  Counter* next_;
};

}  // namespace godwit::mca
