// librdmacm, on the emulator and on Soft-RoCE.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include <cstring>
#include <memory>

#include "rig.hpp"
#include "verbs_emulator.h"

namespace verbs_test {
namespace {

struct Seen {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  std::string data;
};

Seen next_event(rdma_event_channel* channel) {
  rdma_cm_event* event = nullptr;
  if (!is_readable(channel->fd) || rdma_get_cm_event(channel, &event) != 0) {
    throw std::runtime_error("no connection event");
  }
  const auto* data = static_cast<const char*>(event->param.conn.private_data);
  Seen seen{event->event, event->status, event->id,
            data ? std::string(data, event->param.conn.private_data_len) : ""};
  rdma_ack_cm_event(event);
  return seen;
}

std::string padded(std::string text, std::size_t size) { return text.resize(size), text; }

rdma_conn_param saying(const char* text) {
  return {text, static_cast<std::uint8_t>(std::strlen(text)), 2, 2, 0, 7, 7};
}

class Cm : public testing::Test {
 protected:
  void SetUp() override {
    const char* own = std::getenv("RXE_ADDR");
    inet_pton(AF_INET, own != nullptr ? own : "127.0.0.1", &address.sin_addr);
    ASSERT_EQ(rdma_create_id(server_events, &listener, this, RDMA_PS_TCP), 0);
    ASSERT_EQ(rdma_create_id(client_events, &client, nullptr, RDMA_PS_TCP), 0);
    ASSERT_EQ(rdma_bind_addr(listener, as_sockaddr()), 0);
    ASSERT_EQ(rdma_listen(listener, 4), 0);
    address.sin_port = rdma_get_src_port(listener);
    rig = std::make_unique<Rig>(listener->verbs);
  }

  void TearDown() override {
    for (rdma_cm_id* id : {server, client, listener}) {
      if (id != nullptr && id->qp != nullptr) rdma_destroy_qp(id);
      if (id != nullptr) rdma_destroy_id(id);
    }
    rdma_destroy_event_channel(server_events);
    rdma_destroy_event_channel(client_events);
  }

  sockaddr* as_sockaddr() { return reinterpret_cast<sockaddr*>(&address); }

  void add_qp(rdma_cm_id* id) {
    ibv_qp_init_attr init = rig->qp_attributes(IBV_QPT_RC);
    ASSERT_EQ(rdma_create_qp(id, rig->pd, &init), 0);
  }

  void resolve() {
    ASSERT_EQ(rdma_resolve_addr(client, nullptr, as_sockaddr(), kPatienceMs), 0);
    ASSERT_EQ(next_event(client_events).type, RDMA_CM_EVENT_ADDR_RESOLVED);
    ASSERT_EQ(rdma_resolve_route(client, kPatienceMs), 0);
    ASSERT_EQ(next_event(client_events).type, RDMA_CM_EVENT_ROUTE_RESOLVED);
  }

  void call() {
    resolve();
    add_qp(client);
    rdma_conn_param hello = saying("hello");
    ASSERT_EQ(rdma_connect(client, &hello), 0);
  }

  void take_call() {
    const Seen request = next_event(server_events);
    ASSERT_EQ(request.type, RDMA_CM_EVENT_CONNECT_REQUEST);
    server = request.id;
    EXPECT_EQ(request.data, padded("hello", 56));
    EXPECT_EQ(server->context, this);
  }

  void accept() {
    take_call();
    add_qp(server);
    rdma_conn_param welcome = saying("welcome");
    ASSERT_EQ(rdma_accept(server, &welcome), 0);
  }

  rdma_event_channel* server_events = rdma_create_event_channel();
  rdma_event_channel* client_events = rdma_create_event_channel();
  rdma_cm_id *listener = nullptr, *client = nullptr, *server = nullptr;
  sockaddr_in address{.sin_family = AF_INET};
  std::unique_ptr<Rig> rig;
};

TEST_F(Cm, ConnectsCarriesDataAndDisconnects) {
  call();
  accept();
  const Seen reply = next_event(client_events);
  ASSERT_EQ(reply.type, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(reply.data, padded("welcome", 196));
  ASSERT_EQ(next_event(server_events).type, RDMA_CM_EVENT_ESTABLISHED);
  for (rdma_cm_id* id : {client, server}) {
    rig->requester = id->qp;
    EXPECT_EQ(rig->run(rig->request(IBV_WR_ATOMIC_FETCH_AND_ADD)), IBV_WC_SUCCESS);
  }
  EXPECT_EQ(rig->words[Rig::kFar], 2U);
  ASSERT_EQ(rdma_disconnect(client), 0);
  EXPECT_EQ(Rig::state_of(client->qp), IBV_QPS_ERR);
  EXPECT_EQ(next_event(server_events).type, RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(rdma_disconnect(server), 0);
  EXPECT_EQ(next_event(client_events).type, RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Cm, ARejectionCarriesItsReason) {
  call();
  take_call();
  ASSERT_EQ(rdma_reject(server, "busy", 4), 0);
  const Seen reply = next_event(client_events);
  EXPECT_EQ(std::tuple(reply.type, reply.status, reply.data),
            std::tuple(RDMA_CM_EVENT_REJECTED, 28, padded("busy", 148)));
}

TEST_F(Cm, APortWithoutListenerRejects) {
  address.sin_port = htons(9);
  call();
  const Seen reply = next_event(client_events);
  EXPECT_EQ(std::pair(reply.type, reply.status), std::pair(RDMA_CM_EVENT_REJECTED, 8));
}

TEST_F(Cm, RefusesATakenPortAForeignDomainAndLongData) {
  EXPECT_EQ(rdma_bind_addr(client, as_sockaddr()), -1);
  EXPECT_EQ(errno, EADDRINUSE);
  resolve();
  ibv_qp_init_attr init = rig->qp_attributes(IBV_QPT_RC);
  const Rig other_context;
  EXPECT_EQ(rdma_create_qp(client, other_context.pd, &init), -1);
  add_qp(client);
  const std::string too_long(57, 'x');
  rdma_conn_param hello = saying(too_long.c_str());
  EXPECT_EQ(rdma_connect(client, &hello), -1);
}

class CmFault : public Cm {
  void TearDown() override {
    verbs_emulator_configure("");
    Cm::TearDown();
  }
};

TEST_F(CmFault, AddressAndRoute) {
  ASSERT_TRUE(verbs_emulator_configure("cm_address_error=1,cm_route_error=1"));
  for (const auto expected : {RDMA_CM_EVENT_ADDR_ERROR, RDMA_CM_EVENT_ADDR_RESOLVED}) {
    ASSERT_EQ(rdma_resolve_addr(client, nullptr, as_sockaddr(), 1), 0);
    EXPECT_EQ(next_event(client_events).type, expected);
  }
  ASSERT_EQ(rdma_resolve_route(client, 1), 0);
  EXPECT_EQ(next_event(client_events).type, RDMA_CM_EVENT_ROUTE_ERROR);
}

TEST_F(CmFault, Unreachable) {
  ASSERT_TRUE(verbs_emulator_configure("cm_unreachable=1"));
  call();
  EXPECT_EQ(next_event(client_events).type, RDMA_CM_EVENT_UNREACHABLE);
}

TEST_F(CmFault, Reject) {
  ASSERT_TRUE(verbs_emulator_configure("cm_reject=1"));
  call();
  EXPECT_EQ(next_event(client_events).type, RDMA_CM_EVENT_REJECTED);
}

TEST_F(CmFault, DisconnectDuringSetUp) {
  ASSERT_TRUE(verbs_emulator_configure("cm_disconnect=1"));
  call();
  accept();
  EXPECT_EQ(next_event(client_events).type, RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(next_event(server_events).type, RDMA_CM_EVENT_DISCONNECTED);
}

}  // namespace
}  // namespace verbs_test
