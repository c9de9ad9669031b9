// Request, reply, ready. A reply says that its sender's QP can receive, and so does ready. Two
// requests that cross are both answered with the QP that each side has already made, so there is
// no winner to choose; a process that connects to itself is the same case.
#include <optional>
#include <utility>

#include "handshake.hpp"

namespace godwit::openib {
namespace {

class PairHandshake final : public Handshake {
 public:
  using Handshake::Handshake;

 private:
  struct Connection {
    QpNumber qp;
    std::optional<Welcome> theirs;  ///< Present once the QP is joined to the peer's.
    bool wanted = false;
    bool established = false;
  };

  void start(Key key, const Card& card, const Welcome& mine) override {
    Connection& connection = find_or_create(key);
    if (std::exchange(connection.wanted, true) || connection.established) return;
    const Step step = connection.theirs ? Step::reply : Step::request;
    send_until_answered(card.port, packet_for(key, step, connection.qp, mine));
  }

  void answer(const Packet& request, const Welcome& mine) override {
    const Key key{request.from, request.queue};
    Connection& connection = find_or_create(key);
    const Packet reply = packet_for(key, Step::reply, connection.qp, mine);
    if (connection.theirs) {
      fabric().transmit(request.port, reply);
      return;
    }
    join(connection, request);
    send_until_answered(request.port, reply);
  }

  void advance(const Packet& packet) override {
    const Key key{packet.from, packet.queue};
    const auto found = connections_.find(key);
    if (found == connections_.end()) return;
    Connection& connection = found->second;
    if (packet.step == Step::reply) {
      if (!connection.theirs) join(connection, packet);
      fabric().transmit(packet.port, packet_for(key, Step::ready, connection.qp));
    }
    if (connection.theirs && !std::exchange(connection.established, true)) {
      finish(key, connection.qp, *connection.theirs);
    }
  }

  [[nodiscard]] bool wanted(Key key) const override { return connections_.at(key).wanted; }

  Connection& find_or_create(Key key) {
    const auto found = connections_.find(key);
    if (found != connections_.end()) return found->second;
    const QpNumber qp = fabric().create(Role::pair, key.first, key.second);
    return connections_.emplace(key, Connection{.qp = qp}).first->second;
  }

  void join(Connection& connection, const Packet& packet) {
    fabric().join(connection.qp, packet.port, packet.qp);
    connection.theirs = packet.welcome;
  }

  std::map<Key, Connection> connections_;
};

}  // namespace

std::unique_ptr<Handshake> make_pair_handshake(const Handshake::Setup& setup) {
  return std::make_unique<PairHandshake>(setup);
}

}  // namespace godwit::openib
