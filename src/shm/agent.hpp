// Where the kernel keeps ranks out of each other's memory, a sleeping thread in each rank acts for
// its neighbours. It never calls Open MPI, and serves only this user's processes that know the
// rank's secret.
#pragma once

#include "front.hpp"

namespace godwit::shm {

/// Closes a descriptor when it goes out of scope.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_{number} {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

/// `card` lives as long as the process. Returns false if there is no socket or thread to be had.
bool start_agent(const Card& card);

/// A descriptor of the card's file; -1 on failure.
[[nodiscard]] int ask_agent_for_file(const Card& card);
[[nodiscard]] bool ask_agent_to_copy(const Card& card, Cursor& local, Cursor& remote,
                                     std::size_t bytes, bool writing);

}  // namespace godwit::shm
