// The part of librdmacm that connects RC queue pairs over IPv4, with an event channel.
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "events.hpp"
#include "objects.hpp"

namespace emulator {
namespace {

using State = Connection::State;

// The room for private data in each message. The receiver always gets all of it.
constexpr std::uint8_t kRequestBytes = 56, kReplyBytes = 196, kRejectBytes = 148;
constexpr int kNobodyListens = 8, kRejectedByPeer = 28;  // The specification's reason codes.
constexpr std::uint8_t kDefaultAckTimeout = 19;
constexpr int kFirstFreePort = 32768;

struct EventChannel : rdma_event_channel {
  Handle channel;
};

struct Id : rdma_cm_id {
  Connection* shared;
};

struct CmEvent : rdma_cm_event {
  Event source;
};

Connection& shared_of(rdma_cm_id* id) { return *static_cast<Id*>(id)->shared; }
int fail(int error, const char* reason) { return refuse(error, reason), -1; }
int to_result(int error) { return error == 0 ? 0 : (errno = error, -1); }

void tell(const Connection& connection, rdma_cm_event_type type, Event event = {}) {
  event.type = type;
  event.connection = connection.self;
  if (event.object == nullptr) event.object = connection.id;
  raise(connection.channel, event);
}

Event message(const rdma_conn_param& from, std::uint8_t room) {
  Event event{.parameters = from};
  std::swap(event.parameters.responder_resources, event.parameters.initiator_depth);
  if (from.private_data != nullptr) {
    std::memcpy(event.private_data, from.private_data, from.private_data_len);
  }
  event.parameters.private_data_len = room;
  return event;
}

// Ends the connection on both sides, and tells the peer as its state demands.
void hang_up(Connection& connection, const rdma_conn_param& farewell = {}) {
  Connection* peer = fabric().connections.find(connection.peer);
  if (peer != nullptr && peer->state != State::kClosed) {
    Event rejection = message(farewell, kRejectBytes);
    rejection.status = kRejectedByPeer;
    if (peer->state == State::kConnected || connection.state == State::kConnected ||
        connection.state == State::kAccepted) {
      tell(*peer, RDMA_CM_EVENT_DISCONNECTED);
    } else {
      tell(*peer, RDMA_CM_EVENT_REJECTED, rejection);
    }
    peer->state = State::kClosed;
  }
  connection.state = State::kClosed;
}

ibv_context* cm_context() {
  if (settings().devices == 0) return refuse_object(ENODEV, "no device");
  if (local().cm_context == nullptr) local().cm_context = open_device(0);
  return local().cm_context;
}

bool has_address(const Adapter& adapter, in_addr_t address) {
  return address != 0 && std::ranges::count(adapter.addresses, address) > 0;
}

ibv_gid gid_of(const Adapter& adapter) { return adapter.gids[adapter.roce ? 1 : 0]; }

// Shows the connection's addresses in its rdma_cm_id.
void publish(const Connection& connection) {
  rdma_cm_id& id = *connection.id;
  id.route.addr.src_sin = connection.source;
  id.route.addr.dst_sin = connection.destination;
  if (connection.source.sin_addr.s_addr == INADDR_ANY) return;
  id.verbs = cm_context();
  id.port_num = kPort;
  id.route.addr.addr.ibaddr = {gid_of(fabric().adapters[connection.adapter]),
                               gid_of(fabric().adapters[connection.peer_adapter]), 0xffff};
}

Connection* find_bound(Handle adapter, const sockaddr_in& address, bool listening) {
  return fabric().connections.find_if([&](const Connection& other) {
    const in_addr_t bound = other.source.sin_addr.s_addr;
    const in_addr_t wanted = address.sin_addr.s_addr;
    return other.adapter == adapter && other.source.sin_port == address.sin_port &&
           (bound == wanted || bound == INADDR_ANY || wanted == INADDR_ANY) &&
           (!listening || other.state == State::kListening);
  });
}

int bind_to(Connection& connection, const sockaddr* requested) {
  if (connection.adapter != 0) return fail(EINVAL, "the id is already bound");
  sockaddr_in address{.sin_family = AF_INET};
  if (requested != nullptr && requested->sa_family != AF_INET)
    return fail(EAFNOSUPPORT, "not IPv4");
  if (requested != nullptr) std::memcpy(&address, requested, sizeof address);
  if (cm_context() == nullptr) return -1;
  const Adapter& adapter = fabric().adapters[own(cm_context()).adapter];
  if (address.sin_addr.s_addr != INADDR_ANY && !has_address(adapter, address.sin_addr.s_addr)) {
    return fail(EADDRNOTAVAIL, "the address is not this node's");
  }
  const bool any_port = address.sin_port == 0;
  while (address.sin_port == 0 || find_bound(adapter.self, address, false) != nullptr) {
    if (!any_port) return fail(EADDRINUSE, "the port is taken");
    address.sin_port = htons(kFirstFreePort + ++fabric().last_port % kFirstFreePort);
  }
  connection.adapter = adapter.self;
  connection.source = address;
  publish(connection);
  return 0;
}

int fill_attributes(const Connection& connection, ibv_qp_attr& attr, int& mask) {
  const ibv_qp_state state = attr.qp_state;
  const rdma_conn_param& ours = connection.offered;
  const rdma_conn_param& theirs = connection.peer_offered;
  if (state != IBV_QPS_INIT && theirs.qp_num == 0)
    return refuse(EINVAL, "the peer is not known yet");
  const Adapter& peer = fabric().adapters[connection.peer_adapter];
  attr = {.qp_state = state, .path_mtu = IBV_MTU_4096, .dest_qp_num = theirs.qp_num};
  attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  attr.max_dest_rd_atomic = theirs.initiator_depth;
  attr.max_rd_atomic = theirs.responder_resources;
  if (ours.qp_num != 0) {
    attr.max_dest_rd_atomic = std::min(attr.max_dest_rd_atomic, ours.responder_resources);
    attr.max_rd_atomic = std::min(attr.max_rd_atomic, ours.initiator_depth);
  }
  if (attr.max_dest_rd_atomic > 0)
    attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  attr.ah_attr = {.grh = {.dgid = gid_of(peer), .sgid_index = peer.roce, .hop_limit = 64},
                  .dlid = peer.lid,
                  .is_global = peer.roce,
                  .port_num = kPort};
  attr.port_num = kPort;
  attr.timeout = connection.ack_timeout;
  attr.retry_cnt = std::min<std::uint8_t>(theirs.retry_count, 7);
  attr.rnr_retry = std::min<std::uint8_t>(theirs.rnr_retry_count, 7);
  mask = IBV_QP_STATE;
  if (state == IBV_QPS_INIT) {
    mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  } else if (state == IBV_QPS_RTR) {
    mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  } else {
    mask |= IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
            IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return 0;
}

int move_qp(rdma_cm_id* id, std::initializer_list<ibv_qp_state> states) {
  for (const ibv_qp_state state : states) {
    ibv_qp_attr attr{.qp_state = state};
    int mask = 0;
    if (const int error = fill_attributes(shared_of(id), attr, mask)) return error;
    if (const int error = modify_qp(own(id->qp), attr, mask)) return error;
  }
  return 0;
}

int offer(rdma_cm_id* id, const rdma_conn_param* given, std::uint8_t room) {
  constexpr rdma_conn_param kDefaults{.responder_resources = RDMA_MAX_RESP_RES,
                                      .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                      .retry_count = 7,
                                      .rnr_retry_count = 7};
  rdma_conn_param offered = given != nullptr ? *given : kDefaults;
  if (offered.private_data_len > room) return fail(EINVAL, "too much private data");
  for (std::uint8_t* depth : {&offered.responder_resources, &offered.initiator_depth}) {
    if (*depth == RDMA_MAX_RESP_RES) *depth = kMaxReadsAndAtomics;
    if (*depth > kMaxReadsAndAtomics) return fail(EINVAL, "more reads than the device allows");
  }
  if (id->qp != nullptr) offered.qp_num = id->qp->qp_num;
  shared_of(id).offered = offered;
  return 0;
}

void establish(Connection& connection) {
  Connection* peer = fabric().connections.find(connection.peer);
  if (peer == nullptr || peer->state != State::kAccepted) return;
  connection.state = peer->state = State::kConnected;
  tell(*peer, RDMA_CM_EVENT_ESTABLISHED);
}

// Does what librdmacm does on the way from the kernel to its caller.
void prepare(CmEvent& event, Connection& connection, rdma_event_channel* channel) {
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    event.listen_id = static_cast<rdma_cm_id*>(event.source.object);
    connection.id = new Id{{.channel = channel,
                            .context = event.listen_id->context,
                            .ps = RDMA_PS_TCP,
                            .qp_type = IBV_QPT_RC},
                           &connection};
    publish(connection);
  }
  rdma_cm_id* const id = event.id = connection.id;
  if (id->qp == nullptr) return;
  if (event.event == RDMA_CM_EVENT_REJECTED) enter_error_state(*own(id->qp).shared);
  if (event.event != RDMA_CM_EVENT_CONNECT_RESPONSE) return;
  event.status = -move_qp(id, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS});
  event.event = event.status == 0 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
  event.status == 0 ? establish(connection) : hang_up(connection);
}

}  // namespace

void remove(Connection& connection) {
  hang_up(connection);
  fabric().connections.remove(connection);
}

}  // namespace emulator

using namespace emulator;

ibv_context** rdma_get_devices(int* num_devices) {
  const Locked locked;
  ibv_context* context = cm_context();
  if (num_devices != nullptr) *num_devices = context != nullptr ? 1 : 0;
  return context != nullptr ? new ibv_context*[2]{context} : nullptr;
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

rdma_event_channel* rdma_create_event_channel() {
  const Locked locked;
  if (settings().devices == 0) return refuse_object(ENODEV, "no device");
  const Channel& channel = open_channel();
  return new EventChannel{{channel.fd}, channel.self};
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  const Locked locked;
  close_channel(static_cast<EventChannel*>(channel)->channel);
  delete static_cast<EventChannel*>(channel);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  const Locked locked;
  if (channel == nullptr || ps != RDMA_PS_TCP)
    return fail(EOPNOTSUPP, "only RDMA_PS_TCP, with a channel");
  Connection& connection = fabric().connections.add(
      {.channel = static_cast<EventChannel*>(channel)->channel, .ack_timeout = kDefaultAckTimeout},
      this_process());
  *id = connection.id = new Id{
      {.channel = channel, .context = context, .ps = ps, .qp_type = IBV_QPT_RC}, &connection};
  return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
  const Locked locked;
  Connection& connection = shared_of(id);
  forget_events({connection.channel, id});
  fabric().connections.for_each([&](Connection& request) {
    if (request.listener == connection.self && request.id == nullptr) remove(request);
  });
  remove(connection);
  delete static_cast<Id*>(id);
  return 0;
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, std::size_t optlen) {
  const Locked locked;
  if (level != RDMA_OPTION_ID) return fail(ENOSYS, "no such option");
  const bool is_byte = optname == RDMA_OPTION_ID_TOS || optname == RDMA_OPTION_ID_ACK_TIMEOUT;
  if (optlen != (is_byte ? 1 : sizeof(int))) return fail(EINVAL, "the option has another size");
  if (optname == RDMA_OPTION_ID_ACK_TIMEOUT) {
    shared_of(id).ack_timeout = *static_cast<std::uint8_t*>(optval);
  }
  return 0;
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  const Locked locked;
  return bind_to(shared_of(id), addr);
}

int rdma_listen(rdma_cm_id* id, int /*backlog*/) {
  const Locked locked;
  Connection& connection = shared_of(id);
  if (connection.state != State::kIdle) return fail(EINVAL, "the id is in use");
  if (connection.adapter == 0 && bind_to(connection, nullptr) != 0) return -1;
  connection.state = State::kListening;
  return 0;
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int /*timeout_ms*/) {
  const Locked locked;
  Connection& connection = shared_of(id);
  if (connection.state != State::kIdle) return fail(EINVAL, "the id is in use");
  if (dst_addr->sa_family != AF_INET) return fail(EAFNOSUPPORT, "not IPv4");
  if (connection.adapter == 0 && bind_to(connection, src_addr) != 0) return -1;
  std::memcpy(&connection.destination, dst_addr, sizeof connection.destination);
  const in_addr_t wanted = connection.destination.sin_addr.s_addr;
  const Adapter& here = fabric().adapters[connection.adapter];
  const Adapter* there =
      has_address(here, wanted) ? &here : fabric().adapters.find_if([&](const Adapter& adapter) {
        return adapter.index == 0 && has_address(adapter, wanted);
      });
  if (settings().cm_address_error.strikes() || there == nullptr) {
    tell(connection, RDMA_CM_EVENT_ADDR_ERROR, {.status = -EHOSTUNREACH});
    return 0;
  }
  in_addr_t& source = connection.source.sin_addr.s_addr;
  if (source == INADDR_ANY) source = there == &here ? wanted : here.addresses[0];
  connection.peer_adapter = there->self;
  connection.state = State::kAddressResolved;
  publish(connection);
  tell(connection, RDMA_CM_EVENT_ADDR_RESOLVED);
  return 0;
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
  const Locked locked;
  Connection& connection = shared_of(id);
  if (connection.state != State::kAddressResolved) return fail(EINVAL, "no address is resolved");
  if (settings().cm_route_error.strikes()) {
    tell(connection, RDMA_CM_EVENT_ROUTE_ERROR, {.status = -ETIMEDOUT});
  } else {
    connection.state = State::kRouteResolved;
    tell(connection, RDMA_CM_EVENT_ROUTE_RESOLVED);
  }
  return 0;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  {
    const Locked locked;
    if (id->qp != nullptr || pd == nullptr || pd->context != id->verbs ||
        qp_init_attr->qp_type != IBV_QPT_RC) {
      return fail(EINVAL, "an id takes one RC QP, with a protection domain of id->verbs");
    }
  }
  id->qp = ibv_create_qp(pd, qp_init_attr);
  if (id->qp == nullptr) return -1;
  id->pd = pd;
  const int error = (Locked(), move_qp(id, {IBV_QPS_INIT}));
  if (error != 0) rdma_destroy_qp(id);
  return to_result(error);
}

void rdma_destroy_qp(rdma_cm_id* id) {
  ibv_destroy_qp(id->qp);
  id->qp = nullptr;
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  const Locked locked;
  return to_result(fill_attributes(shared_of(id), *qp_attr, *qp_attr_mask));
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  if (const auto delay = (Locked(), settings().connect_delay_us)) usleep(delay);
  const Locked locked;
  Connection& connection = shared_of(id);
  if (connection.state != State::kRouteResolved) return fail(EINVAL, "no route is resolved");
  if (offer(id, conn_param, kRequestBytes) != 0) return -1;
  bury_the_dead();
  const Connection* listener = find_bound(connection.peer_adapter, connection.destination, true);
  connection.state = State::kClosed;
  if (settings().cm_unreachable.strikes() || fabric().adapters[connection.peer_adapter].down) {
    tell(connection, RDMA_CM_EVENT_UNREACHABLE, {.status = -ETIMEDOUT});
  } else if (settings().cm_reject.strikes() || listener == nullptr) {
    Event rejection = message({}, kRejectBytes);
    rejection.status = kNobodyListens;
    tell(connection, RDMA_CM_EVENT_REJECTED, rejection);
  } else {
    const Connection& request = fabric().connections.add({.state = State::kRequested,
                                                          .channel = listener->channel,
                                                          .adapter = listener->adapter,
                                                          .peer = connection.self,
                                                          .peer_adapter = connection.adapter,
                                                          .listener = listener->self,
                                                          .source = connection.destination,
                                                          .destination = connection.source,
                                                          .peer_offered = connection.offered,
                                                          .ack_timeout = connection.ack_timeout},
                                                         listener->owner);
    connection.peer = request.self;
    connection.state = State::kConnecting;
    Event event = message(connection.offered, kRequestBytes);
    event.object = listener->id;
    tell(request, RDMA_CM_EVENT_CONNECT_REQUEST, event);
  }
  return 0;
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  const Locked locked;
  Connection& connection = shared_of(id);
  if (connection.state != State::kRequested) return fail(EINVAL, "no request awaits an answer");
  if (offer(id, conn_param, kReplyBytes) != 0) return -1;
  if (const int error = id->qp ? move_qp(id, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) : 0) {
    return to_result(error);
  }
  Connection& peer = fabric().connections[connection.peer];
  peer.peer_offered = connection.offered;
  peer.peer_offered.retry_count = peer.offered.retry_count;  // The request sets it for both.
  connection.state = State::kAccepted;
  if (settings().cm_disconnect.strikes()) {
    hang_up(connection);
    tell(connection, RDMA_CM_EVENT_DISCONNECTED);
  } else {
    tell(peer, RDMA_CM_EVENT_CONNECT_RESPONSE, message(connection.offered, kReplyBytes));
  }
  return 0;
}

int rdma_establish(rdma_cm_id* id) {
  const Locked locked;
  if (id->qp != nullptr) return fail(EINVAL, "an id with a QP is established by its event");
  establish(shared_of(id));
  return 0;
}

int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  const Locked locked;
  const State state = shared_of(id).state;
  if ((state != State::kRequested && state != State::kConnecting) ||
      private_data_len > kRejectBytes) {
    return fail(EINVAL, "no request awaits an answer, or too much private data");
  }
  hang_up(shared_of(id), {private_data, private_data_len});
  return 0;
}

int rdma_disconnect(rdma_cm_id* id) {
  const Locked locked;
  Connection& connection = shared_of(id);
  if (id->qp != nullptr) modify_qp(own(id->qp), {.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
  if (connection.state == State::kClosed) return 0;
  if (connection.state < State::kAccepted) return fail(EINVAL, "the id is not connected");
  hang_up(connection);
  tell(connection, RDMA_CM_EVENT_DISCONNECTED);
  return 0;
}

int rdma_notify(rdma_cm_id* /*id*/, ibv_event_type /*event*/) { return to_result(EISCONN); }
__be16 rdma_get_src_port(rdma_cm_id* id) { return id->route.addr.src_sin.sin_port; }
__be16 rdma_get_dst_port(rdma_cm_id* id) { return id->route.addr.dst_sin.sin_port; }

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const Locked locked;
  Event source{};
  Connection* connection = nullptr;
  while (connection == nullptr) {
    if (!take_event(static_cast<EventChannel*>(channel)->channel, source)) return -1;
    connection = fabric().connections.find(source.connection);
    if (connection == nullptr && source.object != nullptr) acknowledge(source.object, 1);
  }
  auto* taken = new CmEvent{{.event = static_cast<rdma_cm_event_type>(source.type),
                             .status = source.status,
                             .param = {.conn = source.parameters}},
                            source};
  taken->param.conn.private_data =
      source.parameters.private_data_len > 0 ? taken->source.private_data : nullptr;
  prepare(*taken, *connection, channel);
  *event = taken;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  const Locked locked;
  auto* taken = static_cast<CmEvent*>(event);
  if (taken->source.object != nullptr) acknowledge(taken->source.object, 1);
  delete taken;
  return 0;
}
