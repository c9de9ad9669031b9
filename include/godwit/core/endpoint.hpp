// A peer as a transport sees it, and memory that the two have agreed to share.
#pragma once

#include <cstddef>
#include <span>

#include "godwit/core/memory.hpp"
#include "godwit/mca/job.hpp"

namespace godwit {

namespace net {
class Channel;
struct Link;
}  // namespace net

/// Each transport derives its own, makes it on first use and keeps it.
class Endpoint {
 public:
  Endpoint(ProcessId process, std::size_t largest_message)
      : process_{process}, largest_message_{largest_message} {}
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  [[nodiscard]] ProcessId process() const { return process_; }
  [[nodiscard]] std::size_t largest_message() const { return largest_message_; }

 private:
  friend class net::Channel;

  ProcessId process_;
  std::size_t largest_message_;
  net::Link* link_ = nullptr;  // The channel's state for this peer, so that a send needs no search.
};

inline constexpr std::size_t largest_key = 256;

/// This process's memory, open to the network for as long as the object lives.
class Registration {
 public:
  Registration() = default;
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  virtual ~Registration() = default;

  /// What a peer needs to reach the memory; at most `largest_key` bytes.
  [[nodiscard]] virtual std::span<const std::byte> key() const = 0;
};

class RemoteRef;

/// A peer's registration: its owner's endpoint, its place and its key, made together.
class RemoteMemory {
 public:
  RemoteMemory(Endpoint& owner, Address start) : owner_{&owner}, start_{start} {}
  RemoteMemory(const RemoteMemory&) = delete;
  RemoteMemory& operator=(const RemoteMemory&) = delete;
  virtual ~RemoteMemory() = default;

  [[nodiscard]] Endpoint& owner() const { return *owner_; }
  [[nodiscard]] Address start() const { return start_; }
  [[nodiscard]] RemoteRef at(std::size_t offset) const;

 private:
  Endpoint* owner_;
  Address start_;
};

/// A place in a peer's memory. Only a RemoteMemory makes one, and transports take no endpoint
/// beside it, so an address cannot travel with another process's endpoint or key.
class RemoteRef {
 public:
  [[nodiscard]] const RemoteMemory& memory() const { return *memory_; }
  [[nodiscard]] Address address() const { return memory_->start() + offset_; }
  [[nodiscard]] RemoteRef operator+(std::size_t bytes) const { return {*memory_, offset_ + bytes}; }

 private:
  friend class RemoteMemory;
  RemoteRef(const RemoteMemory& memory, std::size_t offset) : memory_{&memory}, offset_{offset} {}

  const RemoteMemory* memory_;
  std::size_t offset_;
};

inline RemoteRef RemoteMemory::at(std::size_t offset) const { return {*this, offset}; }

}  // namespace godwit
