// Request and reply, for one direction. The first peer addressed in a domain creates the receiving
// QP. Later ones are told its number and take a reference, so that it outlives its creator. Every
// reply brings that peer's SRQ numbers. The process itself and its neighbours are peers like any
// other: there is no loopback path to get wrong.
#include <utility>

#include "handshake.hpp"

namespace godwit::openib {
namespace {

class XrcHandshake final : public Handshake {
 public:
  using Handshake::Handshake;

 private:
  struct Domain {
    QpNumber initiator;
    QpNumber target = 0;  ///< 0 until the first peer has replied.
    std::vector<ProcessId> waiting;
  };

  struct Outgoing {
    Domain* domain;
    PortAddress port;
    bool established = false;
  };

  void start(Key key, const Card& card, const Welcome& /*mine*/) override {
    const ProcessId peer = key.first;
    if (outgoing_.contains(peer)) return;
    auto found = domains_.find(card.xrc_domain);
    const bool first = found == domains_.end();
    if (first) {
      const QpNumber initiator = fabric().create(Role::initiator, peer, 0);
      found = domains_.emplace(card.xrc_domain, Domain{.initiator = initiator}).first;
    }
    Domain& domain = found->second;
    outgoing_.emplace(peer, Outgoing{.domain = &domain, .port = card.port});
    if (first || domain.target != 0) {
      request(peer);
    } else {
      domain.waiting.push_back(peer);
    }
  }

  void answer(const Packet& request, const Welcome& mine) override {
    auto found = incoming_.find(request.from);
    if (found == incoming_.end()) {
      QpNumber target = request.target_qp;
      if (target != 0) {
        fabric().hold(target, request.from);
      } else {
        target = fabric().create(Role::target, request.from, 0);
        fabric().join(target, request.port, request.qp);
      }
      found = incoming_.emplace(request.from, target).first;
    }
    fabric().transmit(request.port,
                      packet_for({request.from, 0}, Step::reply, found->second, mine));
  }

  void advance(const Packet& reply) override {
    const auto found = outgoing_.find(reply.from);
    if (reply.step != Step::reply || found == outgoing_.end() || found->second.established) return;
    Domain& domain = *found->second.domain;
    if (domain.target == 0) {
      fabric().join(domain.initiator, reply.port, reply.qp);
      domain.target = reply.qp;
    }
    found->second.established = true;
    finish({reply.from, 0}, domain.initiator, reply.welcome);
    for (const ProcessId peer : std::exchange(domain.waiting, {})) request(peer);
  }

  [[nodiscard]] bool wanted(Key /*key*/) const override { return true; }

  void request(ProcessId peer) {
    const Outgoing& outgoing = outgoing_.at(peer);
    Packet packet = packet_for({peer, 0}, Step::request, outgoing.domain->initiator);
    packet.target_qp = outgoing.domain->target;
    send_until_answered(outgoing.port, packet);
  }

  std::map<std::uint64_t, Domain> domains_;
  std::map<ProcessId, Outgoing> outgoing_;
  std::map<ProcessId, QpNumber> incoming_;
};

}  // namespace

std::unique_ptr<Handshake> make_xrc_handshake(const Handshake::Setup& setup) {
  return std::make_unique<XrcHandshake>(setup);
}

}  // namespace godwit::openib
