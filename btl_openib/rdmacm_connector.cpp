// rdmacm supplies the path and carries the greetings; the QPs are this BTL's own. When two
// requests cross, the lower process's goes through. Any other attempt that ends badly is repeated,
// unless a request from the peer has taken its place by then.
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "connector.hpp"
#include "failure.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::openib {
namespace {

using Identifier = Handle<rdma_cm_id, rdma_destroy_id>;

struct Greeting {
  ProcessId from;
  ProcessId to;
  Fence fence;
  std::uint32_t alias;
  std::uint32_t queue;
};
static_assert(sizeof(Greeting) <= 56, "a connection request has room for no more");

sockaddr* as_socket(sockaddr_in6& address) { return reinterpret_cast<sockaddr*>(&address); }

sockaddr_in6 copy_of(const sockaddr& address) {
  sockaddr_in6 copy{};
  std::memcpy(&copy, &address, address.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof copy);
  return copy;
}

/// This node's addresses that might be the port's. A RoCE GID is one itself, and comes first.
std::vector<sockaddr_in6> candidate_addresses(const Device& device) {
  std::vector<sockaddr_in6> addresses;
  const auto gid = std::bit_cast<in6_addr>(device.address().gid);
  if (IN6_IS_ADDR_V4MAPPED(&gid)) {
    const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {gid.s6_addr32[3]}};
    store(&addresses.emplace_back(), address);
  } else if (is_ethernet(device.port().state)) {
    addresses.push_back({.sin6_family = AF_INET6, .sin6_addr = gid});
  }
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return addresses;
  const Handle<ifaddrs, freeifaddrs> interfaces{first};
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family) continue;
      const sockaddr_in6 address = copy_of(*each->ifa_addr);
      const bool local_only = (each->ifa_flags & IFF_LOOPBACK) != 0 ||
                              (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.sin6_addr));
      if (!local_only) addresses.push_back(address);
    }
  }
  return addresses;
}

class RdmacmConnector final : public Connector {
 public:
  RdmacmConnector(Queues& queues, Engine& engine)
      : queues_{queues},
        device_{queues.device()},
        engine_{engine},
        channel_{device_.made(rdma_create_event_channel(), "rdma_create_event_channel")} {
    // An event can be withdrawn, with its identifier, after poll has reported it.
    fcntl(channel_->fd, F_SETFL, fcntl(channel_->fd, F_GETFL) | O_NONBLOCK);
    for (sockaddr_in6 address : candidate_addresses(device_)) {
      Identifier id = create_identifier();
      if (rdma_bind_addr(id.get(), as_socket(address)) != 0 || id->verbs == nullptr ||
          ibv_get_device_name(id->verbs->device) != device_.port().device_name ||
          id->port_num != device_.port().number) {
        continue;
      }
      device_.check(rdma_listen(id.get(), SOMAXCONN), "rdma_listen");
      source_ = address;
      listener_ = std::move(id);
      return;
    }
    throw Failure{text("rdmacm finds no IP address on ", device_.port().name(),
                       "; give it one, or set btl_openib_cpc_include to udcm")};
  }

  void describe(Card& card) const override {
    card.listener = copy_of(*rdma_get_local_addr(listener_.get()));
  }

  void connect(ProcessId peer, unsigned queue, const Card& card) override {
    lock_.run([&] {
      const Key key{peer, queue};
      Connection& connection = connections_[key];
      if (connection.card) return;
      connection.card = card;
      if (connection.current == nullptr) dial(key);
    });
  }

  [[nodiscard]] int descriptor() const override { return channel_->fd; }

  void serve() override {
    lock_.run([&] {
      rdma_cm_event* pending = nullptr;
      if (rdma_get_cm_event(channel_.get(), &pending) != 0) return;
      // An identifier cannot be destroyed while one of its events is unacknowledged.
      const rdma_cm_event event = *pending;
      Greeting greeting{};
      const bool greets = event.event == RDMA_CM_EVENT_CONNECT_REQUEST ||
                          event.event == RDMA_CM_EVENT_CONNECT_RESPONSE;
      if (greets && event.param.conn.private_data_len >= sizeof greeting) {
        greeting = load<Greeting>(event.param.conn.private_data);
      }
      rdma_ack_cm_event(pending);
      if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        answer(Identifier{event.id}, greeting, event.param.conn);
      } else if (const auto found = attempts_.find(event.id); found != attempts_.end()) {
        advance(found->second, event, greeting);
      }
    });
  }

  void retry(Clock::time_point now) override {
    lock_.run([&] {
      while (!retries_.empty() && retries_.begin()->first <= now) {
        const Key key = retries_.extract(retries_.begin()).mapped();
        if (connections_[key].current == nullptr) dial(key);
      }
    });
  }

 private:
  using Key = std::pair<ProcessId, unsigned>;

  /// Each has a QP of its own: the kernel takes a QP number that it has seen for a stale
  /// connection.
  struct Attempt {
    Key key;
    std::unique_ptr<QueuePair> pair;
    Identifier id;
    std::optional<Greeting> theirs;  ///< Present once the QP is joined.
  };

  struct Connection {
    std::optional<Card> card;  ///< Present if this process has something to send.
    Attempt* current = nullptr;
    unsigned failures = 0;
    bool established = false;
  };

  Identifier create_identifier() {
    rdma_cm_id* id = nullptr;
    device_.check(rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
    return Identifier{id};
  }

  Attempt& add_attempt(Key key, Identifier id) {
    Attempt& attempt = attempts_[id.get()];
    attempt.key = key;
    attempt.id = std::move(id);
    return attempt;
  }

  /// A QP that was joined may have completions queued, so it stays until the end.
  void abandon(Connection& connection) {
    const Attempt* attempt = std::exchange(connection.current, nullptr);
    if (attempt != nullptr && !attempt->theirs) attempts_.erase(attempt->id.get());
  }

  void dial(Key key) {
    Connection& connection = connections_[key];
    try {
      connection.current = &add_attempt(key, create_identifier());
      sockaddr_in6 source = source_;
      device_.check(rdma_resolve_addr(connection.current->id.get(), as_socket(source),
                                      as_socket(connection.card->listener), resolve_timeout()),
                    "rdma_resolve_addr");
    } catch (const Failure& failure) {
      try_again(key, failure.what());
    }
  }

  void advance(Attempt& attempt, const rdma_cm_event& event, const Greeting& greeting) {
    const Key key = attempt.key;
    const Connection& connection = connections_[key];
    // Later trouble shows in the QP's completions, and a peer that finishes first disconnects.
    if (connection.current != &attempt || connection.established) return;
    try {
      switch (event.event) {
        case RDMA_CM_EVENT_ADDR_RESOLVED:
          device_.check(rdma_resolve_route(event.id, resolve_timeout()), "rdma_resolve_route");
          break;
        case RDMA_CM_EVENT_ROUTE_RESOLVED:
          attempt.pair = std::make_unique<QueuePair>(queues_, Role::pair, key.first, key.second);
          greet(attempt, connection.card->port.reads, rdma_connect, "rdma_connect");
          break;
        case RDMA_CM_EVENT_CONNECT_RESPONSE:
          join(attempt, greeting);
          device_.check(rdma_establish(event.id), "rdma_establish");
          finish(attempt);
          break;
        case RDMA_CM_EVENT_ESTABLISHED: finish(attempt); break;
        default: try_again(key, text(rdma_event_str(event.event), ", status ", event.status));
      }
    } catch (const Failure& failure) {
      try_again(key, failure.what());
    }
  }

  void answer(Identifier id, const Greeting& greeting, const rdma_conn_param& offer) {
    const Key key{greeting.from, greeting.queue};
    if (greeting.to != self_ || greeting.queue >= queues_.specs().size() || has_precedence(key)) {
      rdma_reject(id.get(), nullptr, 0);
      return;
    }
    Attempt& attempt = add_attempt(key, std::move(id));
    try {
      attempt.pair = std::make_unique<QueuePair>(queues_, Role::pair, key.first, key.second);
      join(attempt, greeting);
      greet(attempt, offer.initiator_depth, rdma_accept, "rdma_accept");
    } catch (const Failure& failure) {
      if (std::exchange(last_refusal_, failure.what()) != failure.what()) {
        report_refusal(last_refusal_);
      }
      rdma_reject(attempt.id.get(), nullptr, 0);
      attempts_.erase(attempt.id.get());
      return;
    }
    // To itself a process sends on the QP that dialled, and this one only receives.
    if (key.first == self_) return;
    Connection& connection = connections_[key];
    abandon(connection);
    connection.current = &attempt;
  }

  /// Whether this process's own attempt goes before a request from the peer.
  [[nodiscard]] bool has_precedence(Key key) {
    const Attempt* current = connections_[key].current;
    return key.first != self_ && current != nullptr && (current->theirs || self_ < key.first);
  }

  void greet(Attempt& attempt, std::uint8_t their_reads, int (*call)(rdma_cm_id*, rdma_conn_param*),
             const char* name) {
    const auto [peer, queue] = attempt.key;
    const Welcome welcome = engine_.welcome(peer);
    const Greeting greeting{self_, peer, welcome.fence, welcome.alias, queue};
    const std::uint8_t reads = std::min(device_.address().reads, their_reads);
    rdma_conn_param offer{.private_data = &greeting,
                          .private_data_len = sizeof greeting,
                          .responder_resources = reads,
                          .initiator_depth = reads,
                          .retry_count = 7,
                          .rnr_retry_count = 7,
                          .srq = queues_.specs()[queue].kind == QueueKind::shared,
                          .qp_num = attempt.pair->number()};
    device_.check(call(attempt.id.get(), &offer), name);
  }

  void join(Attempt& attempt, const Greeting& greeting) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      ibv_qp_attr attributes{.qp_state = state};
      int mask = 0;
      device_.check(rdma_init_qp_attr(attempt.id.get(), &attributes, &mask), "rdma_init_qp_attr");
      attempt.pair->modify(attributes, mask);
    }
    attempt.theirs = greeting;
  }

  void finish(const Attempt& attempt) {
    connections_[attempt.key].established = true;
    const Welcome theirs{.fence = attempt.theirs->fence, .alias = attempt.theirs->alias};
    lock_.afterwards([this, key = attempt.key, qp = attempt.pair->get(), theirs] {
      engine_.establish(key.first, key.second, qp, theirs);
    });
  }

  void try_again(Key key, const std::string& why) {
    Connection& connection = connections_[key];
    abandon(connection);
    if (!connection.card) return;
    if (connection.failures < policy_.retries) {
      retries_.emplace(Clock::now() + policy_.wait_after(connection.failures++), key);
      return;
    }
    lock_.afterwards([this, key, why] {
      engine_.fail(key.first,
                   text("rdmacm gave up after ", policy_.retries + 1, " attempts: ", why));
    });
  }

  static int resolve_timeout() {
    return static_cast<int>(parameters().rdmacm_resolve_timeout.value());
  }

  Queues& queues_;
  const Device& device_;
  Engine& engine_;
  const ProcessId self_ = mca::self();
  const RetryPolicy policy_{std::chrono::milliseconds{500},
                            static_cast<unsigned>(parameters().rdmacm_retry_count.value())};
  Handle<rdma_event_channel, rdma_destroy_event_channel> channel_;
  sockaddr_in6 source_{};
  Identifier listener_;
  ConnectionLock lock_;
  std::map<rdma_cm_id*, Attempt> attempts_;
  std::map<Key, Connection> connections_;
  std::multimap<Clock::time_point, Key> retries_;
  std::string last_refusal_;
};

}  // namespace

std::unique_ptr<Connector> make_rdmacm_connector(Queues& queues, Engine& engine) {
  return std::make_unique<RdmacmConnector>(queues, engine);
}

}  // namespace godwit::openib
