// The route to a process through the network. Contiguous puts and gets are transfers. All else
// travels in batches of commands, which the target performs while it is in MPI; if it stays away
// and the network has RDMA, the origin revokes them and performs them itself.
#pragma once

#include <optional>

#include "godwit/net/channel.hpp"
#include "rings.hpp"
#include "route.hpp"

namespace godwit::rma {

/// Starts every message. A batch's commands, an answer's results or a Signal follow.
struct Envelope {
  enum class Kind : std::uint8_t { batch, answer, refusal, signal };

  Kind kind;
  bool wants_answer;
  Status status;
  /// A Signal comes between this and a batch's commands, and takes effect after them.
  bool has_signal;
  std::uint32_t result_bytes;
  /// Of the batch. An answer stands for all earlier batches too.
  std::uint64_t number;
  /// A batch is performed only in the generation that it names. A refusal names the current one.
  std::uint64_t generation;
};

class NetworkRoute final : public Route {
 public:
  NetworkRoute(Engine& engine, ProcessId process);

  bool submit(Target& target, const Span* span, const Operation& operation,
              Request* request) override;
  void push(bool awaited) override;
  int advance() override;

  /// Whether `submit` would make transfers of it, given a span that is exposed.
  [[nodiscard]] bool prefers_transfers(const Operation& operation, bool dynamic,
                                       bool has_request) const;
  /// Submits a contiguous put or get as a transfer.
  void transfer(RemoteRef place, const Piece& piece, Request* request = nullptr);
  /// Has the target add to its lock word after all earlier commands. Only without RDMA, and only
  /// while there is no backlog.
  void add_unlock(RemoteRef word, std::uint64_t operand);
  /// Sends the signal with the open batch, if there is one. Only without RDMA.
  void push_with(const Signal& signal);
  /// Takes an answer or a refusal.
  void receive(const Envelope& envelope, net::Bytes results);

 private:
  struct Flight {
    std::vector<std::byte> commands;  // Kept only while it may have to be sent or performed.
    std::vector<Target*> targets;     // Of each command, where the origin may have to perform it.
    std::size_t size = 0;
    std::size_t result_bytes = 0;
    std::size_t blocks = 0;
    std::uint64_t completes = 0;  // The ticket that it finishes.
    std::uint64_t number = 0;
    bool can_take_over = true;
    bool own = false;  // The origin performs it.
  };
  /// An operation that waits for room in a batch.
  struct Waiting {
    Remainder rest;
    Target* target;
    Request* request;
    bool exposed;
    bool by_adapter;
    LayoutHold target_hold;
    LayoutHold source_hold;
    std::array<std::byte, 2 * largest_element> small_source;
  };
  struct Transferring final : net::Completion {
    Transferring(NetworkRoute& owner, Request* awaiting) : route{owner}, request{awaiting} {}
    void complete(Status outcome) override;

    NetworkRoute& route;
    Request* request;
    std::size_t parts = 1;
    Status status = Status::ok;
  };

  [[nodiscard]] Transferring& begin_transfer(Request* request);
  void transfer(const Span& span, const Operation& operation, Request* request);
  void prepare_staging();
  [[nodiscard]] bool encode(Remainder& rest, Target& target, bool exposed, bool by_adapter);
  void encode_backlog();
  void dispatch(bool wants_answer);
  void send(Flight& flight, net::Bytes commands, bool wants_answer);
  void send_held();
  void retire(const std::byte* results, Status status);
  [[nodiscard]] bool patience_is_over();
  void revoke();

  net::Channel& channel_;
  Endpoint& endpoint_;
  const bool offloaded_;
  // Left uninitialised, so that a peer which gets only small batches costs only a page.
  std::unique_ptr<std::byte[]> staging_memory_;
  std::span<std::byte> staging_;
  Flight open_;
  std::deque<Waiting> backlog_;
  std::deque<Flight> flights_;
  std::deque<Transferring> transfers_;
  std::size_t sent_ = 0;  // The first so many flights are with the target; the others are held.
  std::size_t bytes_in_flight_ = 0;
  std::size_t unanswered_bytes_ = 0;  // Sent since the last batch that asked for an answer.
  std::uint64_t last_number_ = 0;
  std::uint64_t generation_ = 0;
  bool revoked_ = false;  // The flights with the target are of an earlier generation.
  bool absent_ = false;
  std::uint64_t awaited_ = 0;  // A ticket that somebody waits for.
  std::uint64_t waiting_since_ = 0;
  std::optional<Signal> signal_;  // For the next batch.
};

}  // namespace godwit::rma
