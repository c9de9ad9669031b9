/* The floor: a ping-pong on bare verbs, inline and rarely signaled. MPI only introduces the ranks.
 */
#include <infiniband/verbs.h>
#include <mpi.h>
#include <sched.h>

#include "meter.h"

enum { kDepth = 255, kSignalEvery = 64, kGidIndex = 1 };

static int rank;
static uint64_t received, sent;
static struct ibv_mr* region;
static struct ibv_cq* cq;
static struct ibv_qp* qp;

static void post_receive(void) {
  struct ibv_sge sge = {(uintptr_t)&received, sizeof received, region->lkey};
  struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
  require(ibv_post_recv(qp, &wr, &bad) == 0, "ibv_post_recv");
}

static void send_next(void) {
  struct ibv_sge sge = {(uintptr_t)&sent, sizeof sent};
  struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad;
  wr.send_flags = IBV_SEND_INLINE | (++sent % kSignalEvery == 0 ? IBV_SEND_SIGNALED : 0);
  require(ibv_post_send(qp, &wr, &bad) == 0, "ibv_post_send");
}

static void await_message(void) {
  struct ibv_wc wc;
  do {
    while (ibv_poll_cq(cq, 1, &wc) == 0) sched_yield();
    require(wc.status == IBV_WC_SUCCESS, "a completion");
  } while (wc.opcode != IBV_WC_RECV);
  require(received == sent + rank, "the message is wrong");
  post_receive();
}

static void bounce(int trips) {
  for (int trip = 0; trip < trips; ++trip) {
    if (rank == 0) send_next();
    await_message();
    if (rank == 1) send_next();
  }
}

static void enter_state(struct ibv_qp_attr* attr, enum ibv_qp_state state, int mask) {
  attr->qp_state = state;
  require(ibv_modify_qp(qp, attr, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
}

static void connect_ranks(struct ibv_context* context) {
  struct ibv_qp_attr attr = {
      .path_mtu = IBV_MTU_4096,
      .dest_qp_num = qp->qp_num,
      .ah_attr = {.grh = {.sgid_index = kGidIndex, .hop_limit = 1}, .is_global = 1, .port_num = 1},
      .min_rnr_timer = 12,
      .port_num = 1,
      .timeout = 20,
      .retry_cnt = 7,
      .rnr_retry = 7};
  require(ibv_query_gid(context, 1, kGidIndex, &attr.ah_attr.grh.dgid) == 0, "ibv_query_gid");
  MPI_Sendrecv_replace(&attr.dest_qp_num, 1, MPI_UINT32_T, !rank, 0, !rank, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  enter_state(&attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  post_receive();
  enter_state(&attr, IBV_QPS_RTR,
              IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  enter_state(&attr, IBV_QPS_RTS,
              IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                  IBV_QP_MAX_QP_RD_ATOMIC);
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  struct ibv_device** devices = ibv_get_device_list(NULL);
  require(devices && devices[0], "no device");
  struct ibv_context* context = ibv_open_device(devices[0]);
  require(context != NULL, "ibv_open_device");
  struct ibv_pd* pd = ibv_alloc_pd(context);
  cq = ibv_create_cq(context, kDepth, NULL, NULL, 0);
  require(pd && cq, "a protection domain and a completion queue");
  region = ibv_reg_mr(pd, &received, sizeof received, IBV_ACCESS_LOCAL_WRITE);
  struct ibv_qp_init_attr init = {NULL, cq, cq, NULL, {kDepth, 1, 1, 1, sizeof sent}, IBV_QPT_RC};
  qp = ibv_create_qp(pd, &init);
  require(region && qp, "a region and a queue pair");
  connect_ranks(context);
  measure("round_trip_8", 64, bounce);
  MPI_Finalize();
  return 0;
}
