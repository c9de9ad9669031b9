// Makes any transport as awkward as its contract allows.
#pragma once

#include <random>
#include <vector>

#include "godwit/net/transport.hpp"

namespace godwit::test {

/// Delays and reorders what it is given, and often says "retry".
class Chaos final : public net::Transport {
 public:
  Chaos(std::unique_ptr<net::Transport> inner, unsigned seed)
      : inner_{std::move(inner)}, random_{seed} {}

  void listen(net::Delivery& delivery) override { inner_->listen(delivery); }
  void connect() override { inner_->connect(); }
  [[nodiscard]] net::Abilities abilities() const override { return inner_->abilities(); }
  [[nodiscard]] ProcessId self() const override { return inner_->self(); }
  [[nodiscard]] Endpoint& endpoint(ProcessId process) override { return inner_->endpoint(process); }
  void request_catch_up() override { inner_->request_catch_up(); }

  [[nodiscard]] net::Outcome send(Endpoint& to, std::span<const net::Bytes> parts) override {
    if (one_in(4)) return net::Outcome::retry;
    Message& message = messages_.emplace_back(&to);
    for (const net::Bytes part : parts) {
      message.bytes.insert(message.bytes.end(), part.begin(), part.end());
    }
    if (one_in(4)) release_some();
    return net::Outcome::done;
  }

  [[nodiscard]] net::Outcome post(const net::Transfer& transfer) override {
    if (one_in(4)) return net::Outcome::retry;
    if (one_in(4)) return inner_->post(transfer);
    transfers_.push_back(transfer);
    return net::Outcome::posted;
  }

  int poll() override {
    // Holding something counts as an event, so that the rank does not yield on it.
    return release_some() + inner_->poll() + (idle() ? 0 : 1);
  }
  [[nodiscard]] bool idle() const override {
    return messages_.empty() && transfers_.empty() && inner_->idle();
  }

  [[nodiscard]] std::unique_ptr<Registration> expose(void* memory, std::size_t bytes,
                                                     net::Caching caching) override {
    return inner_->expose(memory, bytes, caching);
  }
  [[nodiscard]] std::unique_ptr<RemoteMemory> import(Endpoint& owner, Address start,
                                                     net::Bytes key) override {
    return inner_->import(owner, start, key);
  }

 private:
  struct Message {
    Endpoint* to;
    std::vector<std::byte> bytes;
  };

  bool one_in(unsigned odds) { return random_() % odds == 0; }

  template <class Item>
  Item take_any(std::vector<Item>& items) {
    std::swap(items[random_() % items.size()], items.back());
    Item item = std::move(items.back());
    items.pop_back();
    return item;
  }

  int release_some() {
    int events = 0;
    for (; !messages_.empty() && !one_in(3); ++events) {
      Message message = take_any(messages_);
      const net::Bytes whole = message.bytes;
      if (inner_->send(*message.to, {&whole, 1}) == net::Outcome::retry) {
        messages_.push_back(std::move(message));
      }
    }
    for (; !transfers_.empty() && !one_in(3); ++events) {
      const net::Transfer transfer = take_any(transfers_);
      switch (inner_->post(transfer)) {
        case net::Outcome::done: transfer.completion->complete(Status::ok); break;
        case net::Outcome::failed: transfer.completion->complete(Status::network_failed); break;
        case net::Outcome::retry: transfers_.push_back(transfer); break;
        case net::Outcome::posted: break;
      }
    }
    return events;
  }

  std::unique_ptr<net::Transport> inner_;
  std::minstd_rand random_;
  std::vector<Message> messages_;
  std::vector<net::Transfer> transfers_;
};

}  // namespace godwit::test
