#include "transport.hpp"

#include <array>
#include <unordered_map>
#include <utility>

#include "godwit/core/pool.hpp"
#include "godwit/mca/counter.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::ucx {
namespace {

using net::Bytes;
using net::Outcome;
using net::Transfer;

mca::Counter endpoints_made{"ucx_endpoints", "Peers for which a UCX endpoint was made"};
mca::Counter messages{"ucx_messages", "Active messages sent through UCX"};
mca::Counter puts{"ucx_puts", "Puts that UCX carried"};
mca::Counter gets{"ucx_gets", "Gets that UCX carried"};
mca::Counter atomics{"ucx_atomics", "Atomics that UCX carried, for whatever purpose"};
mca::Counter request_flushes{"ucx_request_flushes", "Endpoint flushes that completed puts"};
mca::Counter request_atomics{"ucx_request_atomics", "Atomics issued only to complete puts"};

constexpr const char* card_key = "godwit.ucx";
constexpr unsigned message_id = 0;
constexpr std::size_t largest_message = 64 * KiB;
constexpr unsigned most_messages_queued = 32;

/// What a process publishes. The probe's key and the worker's address follow it.
struct Card {
  Address probe;
  std::size_t key_size;
};

using RemoteKey = Owned<ucp_rkey, ucp_rkey_destroy>;

RemoteKey unpack(ucp_ep_h path, Bytes key) {
  ucp_rkey_h unpacked = nullptr;
  if (!key.empty()) require(ucp_ep_rkey_unpack(path, key.data(), &unpacked), "use a peer's key");
  return RemoteKey{unpacked};
}

class UcxTransport;
struct Peer;

/// UCX calls that finish together: a message, a get, an atomic, or puts with what proves them.
struct Operation {
  UcxTransport* transport = nullptr;
  unsigned holds = 0;
  Status status = Status::ok;
  std::vector<net::Completion*> completions;

  Peer* message_for = nullptr;
  std::vector<std::byte> message;

  std::uint64_t operand = 0;
  std::uint64_t fetched = 0;
  void* fetch_to = nullptr;
};

struct Peer final : Endpoint {
  using Endpoint::Endpoint;

  ucp_ep_h path = nullptr;  // It ends with the worker.
  unsigned messages_queued = 0;
  Operation* unproven_puts = nullptr;
  Address probe = 0;
  std::vector<std::byte> packed_probe_key;
  RemoteKey probe_key;
};

struct PeerMemory final : RemoteMemory {
  PeerMemory(Peer& peer, Address first, Bytes packed)
      : RemoteMemory{peer, first}, key{unpack(peer.path, packed)} {}
  RemoteKey key;
};

class UcxTransport final : public net::Transport {
 public:
  UcxTransport(Worker worker, RequestMethod method) : method_{method}, worker_{std::move(worker)} {
    probe_registration_ = worker_.context().expose(&probe_, sizeof probe_);
    if (probe_registration_ == nullptr) {
      mca::fatal("UCX cannot register memory. Raise the limit of locked memory (ulimit -l)");
    }
    const Bytes key = probe_registration_->key();
    const Card card{address_of(&probe_), key.size()};
    const std::vector<std::byte> address = worker_.address();
    concatenate(std::array{bytes_of(card), key, Bytes{address}}, own_card_);
    mca::publish(card_key, own_card_);
  }

  ~UcxTransport() override {
    // Every window is gone by now, and so may the peers be: closing an endpoint in good order
    // would wait for them. The worker discards its endpoints without a word.
    closing_ = true;
    peers_.clear();
    probe_registration_.reset();
  }

  void listen(net::Delivery& delivery) override {
    const ucp_am_handler_param_t handler{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = message_id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = arrived,
        .arg = &delivery};
    require(ucp_worker_set_am_recv_handler(worker_.get(), &handler), "receive active messages");
  }

  [[nodiscard]] net::Abilities abilities() const override { return worker_.abilities(); }

  [[nodiscard]] Endpoint& endpoint(ProcessId process) override {
    auto [place, is_new] = peers_.try_emplace(process, process, largest_message);
    if (is_new) connect_to(place->second);
    return place->second;
  }

  [[nodiscard]] Outcome send(Endpoint& to, std::span<const Bytes> parts) override {
    auto& peer = static_cast<Peer&>(to);
    if (peer.messages_queued == most_messages_queued) return Outcome::retry;
    Operation& operation = begin();
    operation.message_for = &peer;
    ++peer.messages_queued;
    concatenate(parts, operation.message);
    ucp_request_param_t parameters = parameters_for(operation);
    // A rendezvous would add a round trip, and the receiver wants the bytes in one piece anyway.
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    messages.add();
    track(operation, ucp_am_send_nbx(peer.path, message_id, nullptr, 0, operation.message.data(),
                                     operation.message.size(), &parameters));
    release(operation);
    return Outcome::done;
  }

  [[nodiscard]] Outcome post(const Transfer& transfer) override {
    const auto& memory = static_cast<const PeerMemory&>(transfer.remote.memory());
    auto& peer = static_cast<Peer&>(memory.owner());
    const Address address = transfer.remote.address();
    const bool is_put = transfer.kind == Transfer::Kind::put;
    Operation& operation = is_put ? open_batch(peer) : begin();
    operation.completions.push_back(transfer.completion);
    const ucp_request_param_t parameters = parameters_for(operation);
    if (is_put) {
      puts.add();
      track(operation, ucp_put_nbx(peer.path, transfer.local, transfer.bytes, address,
                                   memory.key.get(), &parameters));
      return Outcome::posted;
    }
    if (transfer.kind == Transfer::Kind::get) {
      gets.add();
      track(operation, ucp_get_nbx(peer.path, transfer.local, transfer.bytes, address,
                                   memory.key.get(), &parameters));
    } else {
      // For a swap UCX takes the expected value as the operand, and the new one from the reply.
      const bool swaps = transfer.kind == Transfer::Kind::compare_swap;
      operation.operand = swaps ? transfer.expected : transfer.operand;
      operation.fetched = transfer.operand;
      operation.fetch_to = transfer.local;
      start_atomic(operation, swaps ? UCP_ATOMIC_OP_CSWAP : UCP_ATOMIC_OP_ADD, peer, address,
                   memory.key.get());
    }
    release(operation);
    return Outcome::posted;
  }

  int poll() override {
    int events = 0;
    // A completion may post again, and so lengthen the list.
    for (; !unproven_.empty(); ++events) {
      Peer& peer = *unproven_.back();
      unproven_.pop_back();
      prove_puts(peer);
    }
    return events + static_cast<int>(ucp_worker_progress(worker_.get()));
  }

  [[nodiscard]] bool idle() const override { return operations_.in_use() == 0; }

  [[nodiscard]] std::unique_ptr<Registration> expose(void* memory, std::size_t bytes,
                                                     net::Caching /*caching*/) override {
    return worker_.context().expose(memory, bytes);
  }

  [[nodiscard]] std::unique_ptr<RemoteMemory> import(Endpoint& owner, Address start,
                                                     Bytes key) override {
    return std::make_unique<PeerMemory>(static_cast<Peer&>(owner), start, key);
  }

 private:
  static void concatenate(std::span<const Bytes> parts, std::vector<std::byte>& whole) {
    whole.clear();
    for (const Bytes part : parts) whole.insert(whole.end(), part.begin(), part.end());
  }

  void connect_to(Peer& peer) {
    const ProcessId process = peer.process();
    const auto published = process == self() ? own_card_ : mca::fetch(process, card_key);
    if (published.empty()) {
      mca::fatal(text("osc godwit_ucx does not run in ", mca::describe(process),
                      ". Give every rank the same --mca osc"));
    }
    const auto card = load<Card>(published.data());
    const Bytes key = Bytes{published}.subspan(sizeof card, card.key_size);
    const ucp_ep_params_t wanted{
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = reinterpret_cast<const ucp_address_t*>(key.data() + key.size())};
    const ucs_status_t status = ucp_ep_create(worker_.get(), &wanted, &peer.path);
    if (status != UCS_OK) {
      mca::fatal(text("UCX does not reach ", mca::describe(process), " (",
                      ucs_status_string(status), "). Check UCX_TLS and UCX_NET_DEVICES"));
    }
    peer.probe = card.probe;
    peer.packed_probe_key.assign(key.begin(), key.end());
    endpoints_made.add();
  }

  /// The caller holds the operation until it has made all of its calls.
  Operation& begin() {
    Operation& operation = operations_.take();
    operation.transport = this;
    operation.holds = 1;
    operation.status = Status::ok;
    operation.message_for = nullptr;
    operation.fetch_to = nullptr;
    return operation;
  }

  static ucp_request_param_t parameters_for(Operation& operation) {
    return {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                            UCP_OP_ATTR_FIELD_MEMORY_TYPE,
            .cb = {.send = call_over},
            .user_data = &operation,
            .memory_type = UCS_MEMORY_TYPE_HOST};
  }

  /// The one place for a UCX call's three outcomes: failed, pending, or done at once.
  static void track(Operation& operation, ucs_status_ptr_t result) {
    if (UCS_PTR_IS_ERR(result)) {
      note_failure(operation, UCS_PTR_STATUS(result));
    } else if (result != nullptr) {
      ++operation.holds;
    }
  }

  static void note_failure(Operation& operation, ucs_status_t status) {
    if (operation.message_for != nullptr) require(status, "send a message");
    mca::warn_once(text("a UCX transfer failed: ", ucs_status_string(status)));
    operation.status = Status::network_failed;
  }

  static void call_over(void* request, ucs_status_t status, void* opaque) {
    auto& operation = *static_cast<Operation*>(opaque);
    ucp_request_free(request);
    if (operation.transport->closing_) return;
    if (status != UCS_OK) note_failure(operation, status);
    operation.transport->release(operation);
  }

  void release(Operation& operation) {
    if (--operation.holds > 0) return;
    if (operation.message_for != nullptr) --operation.message_for->messages_queued;
    if (operation.fetch_to != nullptr) store(operation.fetch_to, operation.fetched);
    for (net::Completion* completion : operation.completions)
      completion->complete(operation.status);
    operation.completions.clear();
    operations_.give(operation);
  }

  static void start_atomic(Operation& operation, ucp_atomic_op_t kind, Peer& peer, Address address,
                           ucp_rkey_h key) {
    ucp_request_param_t parameters = parameters_for(operation);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    parameters.datatype = ucp_dt_make_contig(sizeof operation.operand);
    parameters.reply_buffer = &operation.fetched;
    atomics.add();
    track(operation,
          ucp_atomic_op_nbx(peer.path, kind, &operation.operand, 1, address, key, &parameters));
  }

  Operation& open_batch(Peer& peer) {
    if (peer.unproven_puts == nullptr) {
      unproven_.push_back(&peer);
      peer.unproven_puts = &begin();
    }
    return *peer.unproven_puts;
  }

  /// One proof covers all puts to this peer since the last, and waits for no other peer.
  void prove_puts(Peer& peer) {
    Operation& batch = *std::exchange(peer.unproven_puts, nullptr);
    if (method_ == RequestMethod::flush && !prove_by_flush(peer, batch)) {
      method_ = RequestMethod::atomic;
    }
    if (method_ == RequestMethod::atomic) prove_by_atomic(peer, batch);
    release(batch);
  }

  /// False if this UCX has no flush.
  static bool prove_by_flush(Peer& peer, Operation& batch) {
    const ucp_request_param_t parameters = parameters_for(batch);
    ucs_status_ptr_t result = ucp_ep_flush_nbx(peer.path, &parameters);
    if (UCS_PTR_RAW_STATUS(result) == UCS_ERR_UNSUPPORTED && UCS_PTR_IS_ERR(result)) return false;
    request_flushes.add();
    track(batch, result);
    return true;
  }

  void prove_by_atomic(Peer& peer, Operation& batch) const {
    if (peer.probe_key == nullptr) peer.probe_key = unpack(peer.path, peer.packed_probe_key);
    const ucs_status_t fenced = ucp_worker_fence(worker_.get());
    if (fenced != UCS_OK) return note_failure(batch, fenced);
    request_atomics.add();
    batch.operand = 0;
    start_atomic(batch, UCP_ATOMIC_OP_ADD, peer, peer.probe, peer.probe_key.get());
  }

  static ucs_status_t arrived(void* delivery, const void*, std::size_t, void* data,
                              std::size_t size, const ucp_am_recv_param_t*) {
    static_cast<net::Delivery*>(delivery)->deliver({static_cast<const std::byte*>(data), size});
    return UCS_OK;
  }

  RequestMethod method_;
  bool closing_ = false;
  /// The atomic method's target. An adapter's atomic on window memory could undo a nearby store.
  alignas(cache_line) std::uint64_t probe_ = 0;
  std::unique_ptr<Registration> probe_registration_;
  std::vector<std::byte> own_card_;
  Pool<Operation> operations_;
  std::unordered_map<ProcessId, Peer> peers_;
  std::vector<Peer*> unproven_;
  Worker worker_;  // Last, since it may call back while it is destroyed.
};

}  // namespace

std::unique_ptr<net::Transport> make_transport(Worker worker, RequestMethod method) {
  return std::make_unique<UcxTransport>(std::move(worker), method);
}

}  // namespace godwit::ucx
