// The routes by messages. The receiver clears a round, then the sender sends each range of
// neighbouring partitions that it finds ready. In a correct program every message is received.
#include "errors.hpp"
#include "link.hpp"

namespace godwit::part {
namespace {

using Kind = Header::Kind;

/// A small buffer's sender may run this many rounds ahead, and its data waits in the mailbox.
constexpr std::uint64_t rounds_per_clearance = 16;

class MessageRoute : public Route {
 public:
  MessageRoute(Link& link, Side& side, bool is_send)
      : link_{link}, side_{side}, mailbox_{link.mailbox(side.match, is_send)}, is_send_{is_send} {}
  ~MessageRoute() override { link_.close_mailbox(side_.match, is_send_); }

 protected:
  [[nodiscard]] bool needs_clearance() const {
    return side_.buffer.bytes() > inline_limit || round_ % rounds_per_clearance == 1;
  }

  void send(Kind kind, Range range = {}) {
    const Buffer& buffer = side_.buffer;
    const Header header{kind,
                        side_.match.tag,
                        side_.match.sequence,
                        static_cast<std::uint32_t>(buffer.partitions),
                        buffer.bytes(),
                        range};
    const std::size_t offset = range.first * buffer.partition_bytes;
    const std::size_t bytes = range.count * buffer.partition_bytes;
    outgoing_.push_back(link_.send(header, buffer, offset, kind == Kind::data ? bytes : 0));
    if (kind == Kind::announcement) outgoing_.push_back(link_.send_bulk(buffer, offset, bytes));
  }

  [[nodiscard]] bool all_sent() {
    while (!outgoing_.empty() && outgoing_.front().settle()) outgoing_.pop_front();
    return outgoing_.empty();
  }

  Link& link_;
  Side& side_;
  Mailbox& mailbox_;
  std::uint64_t round_ = 0;

 private:
  bool is_send_;
  std::deque<Parcel> outgoing_;
};

class MessageSend final : public MessageRoute {
 public:
  MessageSend(Link& link, Side& side)
      : MessageRoute{link, side, true},
        flags_(flag_bytes(side.buffer.partitions)),
        ledger_{side.buffer.partitions} {}

  Outlet begin(std::uint64_t round) override {
    round_ = round;
    cleared_ = !needs_clearance();
    ledger_.begin(static_cast<Flag>(round));
    return {.flags = flags_.data()};
  }

  Advance advance(bool /*urgent*/) override {
    if (!cleared_ && !take_clearance()) return Advance::idle;
    if (expected_ != side_.buffer.bytes()) {
      return all_sent() ? fail(totals_differ(side_.buffer.bytes(), expected_)) : Advance::idle;
    }
    Advance outcome = Advance::idle;
    for (Range ready = ledger_.next(flags_.data()); !ready.empty();
         ready = ledger_.next(flags_.data(), ready.end())) {
      const bool small = ready.count * side_.buffer.partition_bytes <= inline_limit;
      send(small ? Kind::data : Kind::announcement, ready);
      ledger_.take(ready);
      outcome = Advance::moved;
    }
    return all_sent() && ledger_.missing() == 0 ? Advance::done : outcome;
  }

 private:
  bool take_clearance() {
    while (mailbox_.letters.empty()) {
      if (!link_.listen()) return false;
    }
    expected_ = mailbox_.letters.front().header.total;
    mailbox_.letters.pop_front();
    if (expected_ != side_.buffer.bytes()) send(Kind::refusal);
    cleared_ = true;
    return true;
  }

  bool cleared_ = false;
  std::size_t expected_ = 0;
  std::vector<Flag> flags_;
  Ledger ledger_;
};

class MessageReceive final : public MessageRoute {
 public:
  MessageReceive(Link& link, Side& side) : MessageRoute{link, side, false} {
    mailbox_.buffer = &side.buffer;
  }

  Outlet begin(std::uint64_t round) override {
    round_ = round;
    heard_of_ = 0;
    if (needs_clearance()) send(Kind::clearance);
    return {};
  }

  Advance advance(bool /*urgent*/) override {
    bool moved = false;
    while (heard_of_ < sender_partitions_ && (!mailbox_.letters.empty() || link_.listen())) {
      if (mailbox_.letters.empty()) continue;
      Mailbox::Letter& letter = mailbox_.letters.front();
      if (letter.header.kind == Kind::refusal) {
        if (!all_sent()) return Advance::idle;
        return fail(totals_differ(letter.header.total, side_.buffer.bytes()));
      }
      sender_partitions_ = letter.header.partitions;
      heard_of_ += letter.header.range.count;
      if (!deliver(letter)) coming_.push_back(std::move(letter));
      mailbox_.letters.pop_front();
      moved = true;
    }
    for (; !coming_.empty() && deliver(coming_.front()); moved = true) coming_.pop_front();
    if (all_sent() && coming_.empty() && heard_of_ == sender_partitions_) return Advance::done;
    return moved ? Advance::moved : Advance::idle;
  }

 private:
  /// Returns false if the letter's data is still on its way.
  bool deliver(Mailbox::Letter& letter) {
    if (!letter.parcel.settle()) return false;
    const Range range = letter.header.range;
    if (const std::byte* data = letter.parcel.memory()) {
      const std::size_t each = side_.buffer.bytes() / sender_partitions_;
      side_.buffer.write(range.first * each, data, range.count * each);
    }
    side_.arrivals.add(range, sender_partitions_);
    return true;
  }

  std::size_t sender_partitions_ = SIZE_MAX;  // Until the first letter tells.
  std::size_t heard_of_ = 0;
  std::deque<Mailbox::Letter> coming_;
};

}  // namespace

std::unique_ptr<Route> make_message_send(Link& link, Side& side) {
  return std::make_unique<MessageSend>(link, side);
}

std::unique_ptr<Route> make_message_receive(Link& link, Side& side) {
  return std::make_unique<MessageReceive>(link, side);
}

}  // namespace godwit::part
