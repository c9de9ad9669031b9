// The records that two ranks exchange. Those of one direction arrive in order.
#pragma once

#include <cstdint>

#include "godwit/shm/heap.hpp"
#include "matcher.hpp"

namespace godwit::pml {

enum class Kind : std::uint32_t {
  // These begin a message, and are matched.
  whole,  // A Header, and all of the payload.
  head,   // A Head, and the start of the payload. Fragments without a token bring the rest.
  offer,  // An Offer, and the key of its registration. The payload stays with the sender.

  fragment,  // A Fragment, and more of a payload.
  alias,     // An Alias.

  // Each of these is a Reply.
  taken,  // A synchronous message has been matched, or an offered one has arrived.
  pull,   // Send the offered payload in fragments.
  help,   // The receiver is copying from one end. Copy from the other, if you can.
  stop,   // The receiver holds too many messages. Repeated while it works through them.
  more,   // It still holds too many, but a receive of its own may be waiting for a later one.
  go,
};

/// Names a transfer in the process that made it up. Zero names none.
using Token = std::uint64_t;

/// A communicator's index, which is the same in all of its processes unless `aliased` is set.
using ContextId = std::uint32_t;
inline constexpr ContextId aliased = 1U << 31;

/// Leaves 40 bytes of a ring's cache line to the payload.
struct Header {
  Kind kind;
  ContextId context;
  Envelope envelope;
};

struct Head {
  Header header;
  std::uint64_t bytes;
  Token sender;  // Set if the sender waits for `taken`.
};

/// A contiguous buffer of the record's writer.
struct Place {
  Address address = 0;  // Zero if the peer cannot reach it.
  shm::HeapRef shared = shm::HeapRef::none;
};

struct Offer {
  Head head;
  Place source;
  shm::HeapRef meeting;  // Room for a SharedCopy in the sender's heap, if it is willing to help.
  bool sender_waits;     // It stays in MPI, so fragments would come at once.
};

struct Fragment {
  Kind kind;
  std::uint32_t unused = 0;
  Token receiver;
};

struct Reply {
  Kind kind;
  std::uint32_t unused = 0;
  Token sender = 0;
  Token receiver = 0;
  std::uint64_t bytes = 0;
  Place target;
};

/// What names a communicator that MPI Sessions made from a group, in all of its processes.
struct ExtendedId {
  std::uint64_t base;
  std::uint64_t sub;
  friend auto operator<=>(ExtendedId, ExtendedId) = default;
};

/// From now on, the writer means this communicator by `context`.
struct Alias {
  Kind kind;
  ContextId context;
  ExtendedId id;
};

}  // namespace godwit::pml
