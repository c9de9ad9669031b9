// Messages between two ranks of a communicator, through whichever pml was selected. They use tags
// that no wildcard matches and no collective uses. All calls come under the component's lock.
#pragma once

#include <deque>
#include <map>

#include "godwit/mca/ompi.hpp"
#include "route.hpp"

namespace godwit::part {

/// The most data that travels with its header.
inline constexpr std::size_t inline_limit = 16 * KiB;

struct Header {
  enum class Kind : std::uint32_t {
    clearance,     // To the sender: the receiver has started.
    refusal,       // To the receiver: the totals differ.
    data,          // The range's bytes follow in this message.
    announcement,  // They follow in one of their own, in the order of the announcements.
  };

  Kind kind;
  std::uint32_t tag;
  std::uint32_t sequence;
  std::uint32_t partitions;  // The sender's.
  std::size_t total;
  Range range;
};

/// A send or receive of the pml, and the memory that it uses unless that is the user's.
class Parcel {
 public:
  Parcel() = default;
  explicit Parcel(std::size_t bytes) : memory_{new std::byte[bytes]} {}

  [[nodiscard]] std::byte* memory() const { return memory_.get(); }
  [[nodiscard]] bool in_flight() const { return request_ != nullptr; }
  /// Returns true once the pml is done, and then throws RouteError if it failed.
  [[nodiscard]] bool settle();

 private:
  friend class Link;
  struct Abandon {
    void operator()(ompi_request_t* request) const { ompi_request_free(&request); }
  };

  std::unique_ptr<std::byte[]> memory_;
  std::unique_ptr<ompi_request_t, Abandon> request_;
};

/// A route's place on a link. It exists before the route does if a message comes early.
struct Mailbox {
  struct Letter {
    Header header;
    Parcel parcel;  // The data; for an announcement, its receive.
  };

  std::deque<Letter> letters;
  const Buffer* buffer = nullptr;  // Where announced data goes.
};

/// A receive is posted only while a message is due, so none is ever cancelled or left behind.
class Link {
 public:
  Link(ompi_communicator_t& comm, int rank) : comm_{comm}, rank_{rank} {}

  [[nodiscard]] Mailbox& mailbox(const Match& match, bool of_send);
  void close_mailbox(const Match& match, bool of_send);

  /// Adds `bytes` of the buffer, from `offset` on, to the header.
  [[nodiscard]] Parcel send(const Header& header, const Buffer& buffer, std::size_t offset = 0,
                            std::size_t bytes = 0);
  /// For what was just announced.
  [[nodiscard]] Parcel send_bulk(const Buffer& buffer, std::size_t offset, std::size_t bytes);
  /// For a route that awaits a message: files the next one, whoever it is for, if it has come.
  [[nodiscard]] bool listen();

 private:
  using MailboxKey = std::tuple<std::uint32_t, std::uint32_t, bool>;

  void start_send(Parcel& parcel, const std::byte* data, std::size_t bytes, int tag);
  void start_receive(Parcel& parcel, std::byte* data, std::size_t bytes, int tag);
  void file_message();

  ompi_communicator_t& comm_;
  int rank_;
  Parcel incoming_;
  std::map<MailboxKey, Mailbox> mailboxes_;
};

[[nodiscard]] std::unique_ptr<Route> make_message_send(Link& link, Side& side);
[[nodiscard]] std::unique_ptr<Route> make_message_receive(Link& link, Side& side);

}  // namespace godwit::part
