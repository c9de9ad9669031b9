// What Channel puts on the wire, and what it keeps for each peer.
#pragma once

#include <list>
#include <map>

#include "godwit/net/channel.hpp"

namespace godwit::net {

enum class Channel::Kind : std::uint32_t {
  message,
  write,   // Stores the payload.
  put,     // Stores the payload, then answers with `finish`.
  finish,  // Stores the payload, then runs the completion.
  get,
  fetch_add,
  compare_swap,
};

struct Channel::Header {
  ProcessId source;
  std::uint32_t sequence;
  Kind kind;
};

/// An emulated transfer. Only the fields that its kind needs are sent. The origin's completion
/// travels there and back, so neither side keeps a record.
struct Channel::Order {
  Address address;
  Completion* completion;
  Address reply_to;
  std::uint64_t operand;  // For a get, its length.
  std::uint64_t expected;

  [[nodiscard]] static constexpr std::size_t size(Kind kind) {
    if (kind == Kind::compare_swap) return sizeof(Order);
    return kind >= Kind::get ? offsetof(Order, expected) : offsetof(Order, reply_to);
  }
};

/// An idle link allocates nothing.
struct Link {
  struct Unsent {
    std::vector<std::byte> copied;
    Bytes borrowed;
  };

  explicit Link(Endpoint& peer) : endpoint{peer} {}
  [[nodiscard]] bool backlogged() const { return !unsent.empty() || !unposted.empty(); }

  Endpoint& endpoint;
  std::uint32_t next_to_send = 0;
  std::uint32_t next_to_receive = 0;
  bool listed_as_congested = false;
  std::list<Unsent> unsent;
  std::list<Transfer> unposted;
  std::map<std::uint32_t, std::vector<std::byte>> early;
};

}  // namespace godwit::net
