#include "handshake.hpp"

#include "failure.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::openib {

void Handshake::connect(ProcessId peer, unsigned queue, const Card& card) {
  const Welcome mine = setup_.client.welcome(peer);
  lock_.run([&] { attempt(peer, [&] { start({peer, queue}, card, mine); }); });
}

void Handshake::receive(const Packet& packet) {
  // An earlier job may have had this QP number.
  if (packet.to != setup_.self) return;
  if (packet.step == Step::request) {
    const Welcome mine = setup_.client.welcome(packet.from);
    lock_.run([&] { serve(packet, mine); });
    return;
  }
  lock_.run([&] {
    if (packet.step != Step::refusal) {
      attempt(packet.from, [&] { advance(packet); });
    } else if (unanswered_.erase({packet.from, packet.queue}) != 0) {
      fail(packet.from, "it could not set up its end, and has printed why");
    }
  });
}

void Handshake::retransmit(Clock::time_point now) {
  lock_.run([&] {
    for (auto each = unanswered_.begin(); each != unanswered_.end();) {
      const Key key = each->first;
      Unanswered& message = each->second;
      if (message.due <= now && message.tries >= setup_.policy.retries) {
        if (wanted(key)) {
          fail(key.first, text("no answer to ", message.tries + 1,
                               " requests. If it is only slow, raise "
                               "btl_openib_connect_udcm_max_retry"));
        }
        each = unanswered_.erase(each);
        continue;
      }
      if (message.due <= now) {
        message.due = now + setup_.policy.wait_after(++message.tries);
        attempt(key.first, [&] { fabric().transmit(message.to, message.packet); });
      }
      ++each;
    }
  });
}

Packet Handshake::packet_for(Key key, Step step, QpNumber qp, const Welcome& mine) const {
  return {.step = step,
          .queue = static_cast<std::uint8_t>(key.second),
          .from = setup_.self,
          .to = key.first,
          .port = setup_.port,
          .qp = qp,
          .welcome = mine};
}

void Handshake::send_until_answered(const PortAddress& to, const Packet& packet) {
  unanswered_[{packet.to, packet.queue}] = {to, packet, Clock::now() + setup_.policy.wait_after(0)};
  fabric().transmit(to, packet);
}

void Handshake::finish(Key key, QpNumber qp, const Welcome& theirs) {
  unanswered_.erase(key);
  lock_.afterwards(
      [this, key, qp, theirs] { setup_.client.established(key.first, key.second, qp, theirs); });
}

void Handshake::attempt(ProcessId peer, const std::function<void()>& body) {
  try {
    body();
  } catch (const Failure& failure) {
    fail(peer, failure.what());
  }
}

void Handshake::fail(ProcessId peer, std::string why) {
  lock_.afterwards([this, peer, why = std::move(why)] { setup_.client.failed(peer, why); });
}

void Handshake::serve(const Packet& request, const Welcome& mine) {
  try {
    answer(request, mine);
  } catch (const Failure& failure) {
    // This process may stay outside MPI for hours, so the requester must be the one to stop.
    lock_.afterwards([this, request, why = std::string{failure.what()}] {
      setup_.client.refused(why);
      const Packet refusal = packet_for({request.from, request.queue}, Step::refusal, 0);
      lock_.run([&] { attempt(request.from, [&] { fabric().transmit(request.port, refusal); }); });
    });
  }
}

}  // namespace godwit::openib
