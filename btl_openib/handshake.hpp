// The connection state machines, over datagrams that may be lost, repeated or reordered.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "connection_lock.hpp"
#include "wire.hpp"

namespace godwit::openib {

/// A reliable QP, the sending end of XRC, or its receiving end.
enum class Role : std::uint8_t { pair, initiator, target };

/// What a handshake does to the adapter. Calls come under its lock, and may throw a Failure.
class Fabric {
 public:
  virtual ~Fabric() = default;
  virtual void transmit(const PortAddress& to, const Packet& packet) = 0;
  [[nodiscard]] virtual QpNumber create(Role role, ProcessId peer, unsigned queue) = 0;
  virtual void join(QpNumber mine, const PortAddress& port, QpNumber theirs) = 0;
  /// Keeps a neighbour's receiving XRC QP alive for as long as this process needs it.
  virtual void hold(QpNumber target, ProcessId peer) = 0;
};

/// Whom a handshake works for. Calls never come under its lock, so they may connect again.
class Client {
 public:
  virtual ~Client() = default;
  [[nodiscard]] virtual Welcome welcome(ProcessId peer) = 0;
  virtual void established(ProcessId peer, unsigned queue, QpNumber qp, const Welcome& theirs) = 0;
  virtual void failed(ProcessId peer, const std::string& why) = 0;
  /// This process could not answer a request, and has told the peer so.
  virtual void refused(const std::string& why) = 0;
};

using Clock = std::chrono::steady_clock;

struct RetryPolicy {
  Clock::duration longest_wait;
  unsigned retries;

  /// Early retries come sooner, since most losses are a moment's congestion.
  [[nodiscard]] Clock::duration wait_after(unsigned tries) const {
    return tries >= 4 ? longest_wait : longest_wait / (16 >> tries);
  }
};

/// Locking and retransmission. Any thread may call, whatever the MPI thread level.
class Handshake {
 public:
  struct Setup {
    ProcessId self;
    PortAddress port;
    RetryPolicy policy;
    Fabric& fabric;
    Client& client;
  };

  explicit Handshake(const Setup& setup) : setup_{setup} {}
  virtual ~Handshake() = default;

  void connect(ProcessId peer, unsigned queue, const Card& card);
  void receive(const Packet& packet);
  void retransmit(Clock::time_point now);

 protected:
  using Key = std::pair<ProcessId, unsigned>;

  // The protocol. It runs under the lock, and cannot take it: the lock is private.
  virtual void start(Key key, const Card& card, const Welcome& mine) = 0;
  virtual void answer(const Packet& request, const Welcome& mine) = 0;
  virtual void advance(const Packet& packet) = 0;
  /// Whether silence from the peer is an error, because this process has something to send.
  [[nodiscard]] virtual bool wanted(Key key) const = 0;

  [[nodiscard]] Fabric& fabric() const { return setup_.fabric; }
  [[nodiscard]] Packet packet_for(Key key, Step step, QpNumber qp, const Welcome& mine = {}) const;
  void send_until_answered(const PortAddress& to, const Packet& packet);
  void finish(Key key, QpNumber qp, const Welcome& theirs);

 private:
  struct Unanswered {
    PortAddress to;
    Packet packet;
    Clock::time_point due;
    unsigned tries = 0;
  };

  void attempt(ProcessId peer, const std::function<void()>& body);
  void fail(ProcessId peer, std::string why);
  void serve(const Packet& request, const Welcome& mine);

  Setup setup_;
  ConnectionLock lock_;
  std::map<Key, Unanswered> unanswered_;
};

/// One RC QP for each peer and queue, used in both directions.
[[nodiscard]] std::unique_ptr<Handshake> make_pair_handshake(const Handshake::Setup& setup);
/// One sending QP for each XRC domain, shared by all the peers in it.
[[nodiscard]] std::unique_ptr<Handshake> make_xrc_handshake(const Handshake::Setup& setup);

}  // namespace godwit::openib
