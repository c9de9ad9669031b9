// What processes tell each other, through PMIx and while they connect.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>

#include "godwit/mca/job.hpp"
#include "queue_spec.hpp"

namespace godwit::openib {

using QpNumber = std::uint32_t;

struct PortAddress {
  std::array<std::uint8_t, 16> gid{};
  std::uint16_t lid = 0;
  std::uint8_t mtu = 0;    ///< An ibv_mtu.
  std::uint8_t reads = 0;  ///< How many reads and atomics it serves at once.
  QpNumber handshake_qp = 0;
};

/// What each process publishes at start-up.
struct Card {
  PortAddress port;
  std::uint64_t xrc_domain = 0;  ///< Equal for the processes that one XRC QP can reach.
  std::uint64_t agreement = 0;   ///< A digest of the settings that both ends must share.
  sockaddr_in6 listener{};       ///< For rdmacm; large enough for either family.
  bool ethernet = false;
};

/// A byte that peers read to learn that their earlier writes have reached memory.
struct Fence {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

/// What a process must know before it addresses the one that wrote this.
struct Welcome {
  Fence fence;
  std::uint32_t alias = 0;  ///< The number by which the writer knows the reader.
  std::array<std::uint32_t, max_queues> srqs{};
};

enum class Step : std::uint8_t { request, reply, ready, refusal };

/// The only handshake message, for RC and XRC alike, so that none can be read as another.
struct Packet {
  Step step = Step::request;
  std::uint8_t queue = 0;
  ProcessId from{};
  ProcessId to{};
  PortAddress port;        ///< The sender's.
  QpNumber qp = 0;         ///< The sender's.
  QpNumber target_qp = 0;  ///< In an XRC request: the receiving QP, if the node already has one.
  Welcome welcome;
};

}  // namespace godwit::openib
