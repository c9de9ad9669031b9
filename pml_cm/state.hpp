// What the native transport keeps for each request, transfer, early message, peer and communicator.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "godwit/core/faster_way.hpp"
#include "godwit/core/fifo.hpp"
#include "link.hpp"
#include "matcher.hpp"
#include "wire.hpp"

namespace godwit::pml {

struct NativeOp : Operation, Posted {
  using Operation::Operation;
  NativeOp* next = nullptr;
};

/// How a large message comes from a neighbour.
enum class LargeWay : std::uint8_t { kernel, ring };

struct Peer;
class Native;

/// One side of a message that takes more than one record, or that has to wait.
struct Flow final : net::Completion {
  /// An RDMA read is over.
  void complete(Status status) override;
  [[nodiscard]] Token token() const { return address_of(this); }
  [[nodiscard]] static Flow& named(Token token) { return *reinterpret_cast<Flow*>(token); }
  void walk(const Call& call) { new (&cursor) Cursor{call.cursor()}; }
  void walk(const std::byte* first, std::size_t size) {
    new (&cursor) Cursor{Run{address_of(first), size}};
  }

  Flow* next = nullptr;
  Native* transport = nullptr;
  Peer* peer = nullptr;
  /// Null for a message that has no receive yet, or whose send has completed.
  NativeOp* op = nullptr;
  Head head{};
  /// Bytes that have yet to be written or to arrive. A short buffer's cursor ends earlier.
  std::size_t left = 0;
  /// Whether the record that begins the message has been written.
  bool begun = false;
  bool dense = false;
  /// For a receive whose time the peer's chooser wants to know. Zero if it does not.
  std::uint64_t timed_since = 0;
  LargeWay way = LargeWay::kernel;
  Token counterpart = 0;
  /// The payload, if it lies in one piece.
  std::byte* start = nullptr;
  std::byte* meeting = nullptr;
  std::unique_ptr<std::byte[]> spilled;
  std::unique_ptr<Registration> exposure;
  std::unique_ptr<RemoteMemory> source;
  Cursor cursor;
};

/// A message that came before its receive.
struct Arrival : Unexpected {
  static constexpr std::size_t inline_bytes = 40;

  /// The payload, or for an offer its whole record.
  [[nodiscard]] std::byte* stored() { return large != nullptr ? large.get() : small.data(); }
  [[nodiscard]] std::size_t footprint() const {
    return sizeof(Arrival) + (large != nullptr ? stored_bytes : 0);
  }

  Peer* peer = nullptr;
  std::size_t bytes = 0;
  std::size_t stored_bytes = 0;
  Token sender = 0;
  bool offered = false;
  std::unique_ptr<std::byte[]> large;
  std::array<std::byte, inline_bytes> small{};
};

/// What a full receiver has asked of this rank.
enum class Throttle : std::uint8_t {
  none,
  waiting,   // Messages wait here, for as long as the receiver gets through those that it has.
  spilling,  // It does not, perhaps for want of a later one: some envelopes go, without payloads.
};

/// A process that this one has talked to.
struct Peer {
  explicit Peer(ProcessId id) : process{id} {}

  shm::RingReader inbound;
  /// The link is open, nothing waits for it, and there is no throttle.
  bool clear = false;
  bool listed_as_busy = false;
  Throttle throttle = Throttle::none;
  /// Messages wait for the next turn of the progress loop, which may bring a request to stop.
  bool awaits_progress = false;
  Link link;
  ProcessId process;

  /// What waits for the link, most urgent first.
  std::list<std::vector<std::byte>> notices;
  Fifo<Flow> messages;
  Fifo<Flow> pulled;
  std::uint64_t patience_ends = 0;
  unsigned spills_left = 0;

  /// Where fragments without a token go, and the early message that they complete, if any.
  Flow* inflow = nullptr;
  Arrival* filling = nullptr;
  std::size_t unexpected_bytes = 0;
  bool told_to_stop = false;
  std::uint64_t next_sign = 0;  // When it is next told that this rank is catching up.
  unsigned stored_since_stop = 0;
  FasterWay<LargeWay> chooser;
  std::unordered_map<ContextId, ExtendedId> aliases;
};

/// A communicator. It may be made by a message that comes before the communicator is set up here.
struct Context {
  Matcher matcher;
  ContextId id = 0;
  int own_rank = 0;
  /// By rank in the remote group, each looked up on first use.
  std::vector<Peer*> peers;
};

}  // namespace godwit::pml
