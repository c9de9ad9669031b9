// The way to one process: a ring in shared memory, or a channel over the network.
#pragma once

#include "godwit/net/channel.hpp"
#include "godwit/shm/node.hpp"
#include "payload.hpp"

namespace godwit::pml {

/// Writes records, or refuses them while the peer or the network is behind.
class Link {
 public:
  void open(shm::Neighbour& neighbour);
  void open(net::Channel& channel, ProcessId process);
  /// Forgets a network that is shutting down. A ring stays.
  void leave_network();
  [[nodiscard]] bool is_open() const { return neighbour_ != nullptr || endpoint_ != nullptr; }

  /// Exactly one of these two is null.
  [[nodiscard]] shm::Neighbour* neighbour() const { return neighbour_; }
  [[nodiscard]] Endpoint* endpoint() const { return endpoint_; }

  /// The largest message that is sent before its receive is posted.
  [[nodiscard]] std::size_t eager_limit() const { return eager_limit_; }
  /// The largest message that travels as one record.
  [[nodiscard]] std::size_t whole_limit() const { return whole_limit_; }
  /// How much of a longer message each record carries.
  [[nodiscard]] std::size_t piece_of(std::size_t message_bytes, bool dense) const;

  /// Writes a header and the whole of the call's buffer, which has `bytes` bytes, unless that
  /// is better sent in pieces.
  template <class Head>
  [[nodiscard]] bool write(const Head& head, const Call& call, std::size_t bytes) {
    if (neighbour_ == nullptr || bytes >= long_payload) [[unlikely]] {
      return bytes < long_payload && call.dense() ? send_short(head, {call.start(), bytes})
                                                  : write_by_cursor(head, call);
    }
    std::byte* record = ring_.reserve(sizeof head + bytes);
    if (record == nullptr) return false;
    // The header shares the line that the reader polls, so it is written last and in one go.
    call.pack_to(record + sizeof head);
    new (record) Head{head};
    ring_.publish(sizeof head + bytes);
    ring_.prepare_for_more();
    return true;
  }
  /// Writes a header and the next `bytes` of the payload.
  [[nodiscard]] bool write(Bytes head, Cursor& payload, std::size_t bytes);
  [[nodiscard]] bool write(Bytes head, Bytes tail = {});

  /// Counts one message, as sent this way.
  void count_message() const;

 private:
  template <class Head>
  [[gnu::noinline]] bool send_short(Head head, Bytes payload) {
    if (channel_->backlogged(*endpoint_)) return false;
    channel_->send(*endpoint_, bytes_of(head), payload);
    return true;
  }
  template <class Head>
  [[gnu::noinline]] bool write_by_cursor(Head head, Call call) {
    if (call.bytes() > piece_of(call.bytes(), call.dense())) return false;
    Cursor payload = call.cursor();
    return write(bytes_of(head), payload, call.bytes());
  }

  shm::Neighbour* neighbour_ = nullptr;
  shm::RingWriter ring_;
  std::size_t whole_limit_ = 0;
  std::size_t eager_limit_ = 0;
  std::size_t largest_piece_ = 0;
  net::Channel* channel_ = nullptr;
  Endpoint* endpoint_ = nullptr;
};

}  // namespace godwit::pml
