// What this process knows of a peer, and the operations that are on their way to it.
#pragma once

#include <infiniband/verbs.h>

#include <optional>
#include <vector>

#include "godwit/core/fifo.hpp"
#include "wire.hpp"

namespace godwit::openib {

class SendQueue;
struct Route;

/// One work request. It names nothing that the peer must supply until it is posted.
struct Operation {
  /// A fetch is a read or an atomic. Its answer proves that earlier writes have reached memory.
  enum class Kind : std::uint8_t { message, write, fetch };

  ibv_send_wr request{};
  ibv_sge data{};
  Operation* next = nullptr;
  const Route* route = nullptr;
  std::uint32_t urgency = 0;  ///< See SendQueue::awaited.
  Kind kind = Kind::message;
  std::uint8_t tag = 0;
};

/// All that the peer has supplied. It exists only once connected, so nothing can read it early.
struct Link {
  SendQueue* queue;
  Fence fence;
  std::uint32_t srq;
  std::uint32_t label;  ///< Tells the peer who is sending.
};

struct Peer;

/// The way to one receive queue of a peer. The first route also carries RDMA.
struct Route {
  std::optional<Link> link;
  Fifo<Operation> unconnected;
  Peer* peer = nullptr;
  std::uint32_t stamp = 0;  ///< The low half of its work requests' wr_id.
};

/// Open MPI's endpoint.
struct Peer {
  ProcessId id;
  std::uint32_t alias;
  bool departed = false;  ///< Open MPI has removed it, so it may have exited.
  std::vector<Route> routes;
};

/// A message has no header: its immediate data is the sender's alias at the receiver, and the tag.
struct Label {
  static constexpr std::uint32_t most_aliases = 1U << 24;
  static constexpr std::uint32_t of(std::uint32_t alias) { return alias << 8; }
  static constexpr std::uint32_t alias(std::uint32_t label) { return label >> 8; }
  static constexpr std::uint8_t tag(std::uint32_t label) { return label & 0xff; }
};

/// The wr_id of a send is odd, unlike a receive's. It holds the route and the place in the send
/// queue, so that an error names the peer even where XRC shares the QP and nothing was kept.
struct SendId {
  static constexpr std::uint32_t stamp(std::uint32_t alias, unsigned queue) {
    return alias << 8 | queue << 1 | 1;
  }
  static constexpr std::uint64_t of(std::uint32_t stamp, std::uint32_t sequence) {
    return std::uint64_t{sequence} << 32 | stamp;
  }
  static constexpr bool is_send(std::uint64_t id) { return (id & 1) != 0; }
  static constexpr std::uint32_t alias(std::uint64_t id) { return (id & UINT32_MAX) >> 8; }
  static constexpr unsigned queue(std::uint64_t id) { return (id & 0xff) >> 1; }
  static constexpr std::uint32_t sequence(std::uint64_t id) { return id >> 32; }
};

}  // namespace godwit::openib
