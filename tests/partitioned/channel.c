#include "channel.h"

static Channel with_buffer(int parts, int each, bool sends) {
  int* data = each ? allocate((size_t)parts * each, sizeof(int)) : NULL;
  return (Channel){MPI_REQUEST_NULL, data, parts, each, sends};
}

Channel channel_to(MPI_Comm members, int peer, int tag, int parts, int each) {
  Channel c = with_buffer(parts, each, true);
  MPI_Psend_init(c.data, parts, each, MPI_INT, peer, tag, members, MPI_INFO_NULL, &c.request);
  return c;
}

Channel channel_from(MPI_Comm members, int peer, int tag, int parts, int each) {
  Channel c = with_buffer(parts, each, false);
  MPI_Precv_init(c.data, parts, each, MPI_INT, peer, tag, members, MPI_INFO_NULL, &c.request);
  return c;
}

Channel channel_of_pair(int tag, int parts, int each) {
  return (rank == 0 ? channel_to : channel_from)(comm, 1 - rank, tag, parts, each);
}

void channel_free(Channel* c) {
  if (c->request != MPI_REQUEST_NULL) MPI_Request_free(&c->request);
  free(c->data);
}

void ready_one(const Channel* c, int part, int first) {
  fill(c->data + part * c->each, c->each, first + part * c->each);
  MPI_Pready(part, c->request);
}

void ready_all(const Channel* c, int first) {
  fill(c->data, c->parts * c->each, first);
  MPI_Pready_range(0, c->parts - 1, c->request);
}

bool has_arrived(const Channel* c, int part) {
  int arrived;
  MPI_Parrived(c->request, part, &arrived);
  return arrived;
}

void await_one(const Channel* c, int part, int first) {
  while (!has_arrived(c, part)) sched_yield();
  CHECK_FILLED(c->data + part * c->each, c->each, first + part * c->each);
}

void finish_round(Channel* c, int first) {
  MPI_Wait(&c->request, MPI_STATUS_IGNORE);
  CHECK_FILLED(c->data, c->parts * c->each, first);
}

void run_round(Channel* out, Channel* in, int first_sent, int first_received) {
  MPI_Start(&out->request);
  MPI_Start(&in->request);
  ready_all(out, first_sent);
  await_one(in, in->parts - 1, first_received);
  finish_round(out, first_sent);
  finish_round(in, first_received);
}
