// Each rank's receives name their source at first, then only a tag, then nothing. In that order
// they complete however the senders interleave. Given the source that a receive reports, MPI's
// ordering rule then leaves just one message that it may hold.
#include "program.h"

enum { MOST = 40, LONGEST = 60000, TAGS = 3 };

typedef enum { STANDARD, BUFFERED, SYNCHRONOUS, MODES } Mode;
typedef enum { IMMEDIATE, PERSISTENT, BLOCKING, PROBED, MATCHED, FORMS } Form;

typedef struct {
  int source, destination, tag, elements;
  ShapeKind shape;
  Form form;
  int* buffer;
  MPI_Request request;
} Side;

typedef struct {
  Side send;
  Mode mode;
  bool planned, received;
  bool awaited;  // Its receive is posted before any send, so a blocking send is safe.
} Message;

typedef struct {
  Side side;
  bool early;
  MPI_Status status;
} Receive;

struct Messages {
  int count, longest;
  Message messages[MOST];
  Receive receives[MOST];
};

static bool fits(const Side* receive, const Side* send) {
  return receive->destination == send->destination &&
         (receive->source == MPI_ANY_SOURCE || receive->source == send->source) &&
         (receive->tag == MPI_ANY_TAG || receive->tag == send->tag);
}

static void plan_receives(Messages* all) {
  const int named = draw(all->count + 1), tagged = named + draw(all->count - named + 1);
  const int early = draw(all->count + 1);
  for (int i = 0; i < all->count; i++) {
    int pick = draw(all->count);
    while (all->messages[pick].planned) pick = (pick + 1) % all->count;
    Receive* r = &all->receives[i];
    *r = (Receive){all->messages[pick].send, i < early};
    if (i >= named) r->side.source = MPI_ANY_SOURCE;
    if (i >= tagged || (i < named && one_in(3))) r->side.tag = MPI_ANY_TAG;
    Message* m = all->messages;
    while (m->planned || !fits(&r->side, &m->send)) m++;
    m->planned = true;
    m->awaited = r->early && i < named;
    r->side.elements = i < named ? m->send.elements : all->longest;
    r->side.shape = i < named ? draw_shape(r->side.elements) : PLAIN;
    r->side.form = draw(r->early ? BLOCKING : FORMS);
  }
}

static void plan(Messages* all) {
  const int longest = one_in(4) ? LONGEST : 2000, destinations = 1 + draw(size);
  all->count = 1 + draw(MOST);
  for (Message* m = all->messages; m < all->messages + all->count; m++) {
    Side* s = &m->send;
    s->source = draw(size);
    s->destination = size - 1 - draw(destinations);
    s->tag = draw(TAGS);
    s->elements = draw_length(longest);
    if (one_in(2)) s->elements -= s->elements % SHAPE_UNIT;
    s->shape = draw_shape(s->elements);
    s->form = draw(PROBED);
    m->mode = one_in(2) ? STANDARD : draw(MODES);
    if (s->elements > all->longest) all->longest = s->elements;
  }
  plan_receives(all);
}

static int first_value(const Messages* all, const Message* m) {
  return 100000 * (int)(1 + m - all->messages);
}

static void start_send(const Messages* all, Message* m) {
  static __typeof__(&MPI_Send) const blocking[MODES] = {MPI_Send, MPI_Bsend, MPI_Ssend};
  static __typeof__(&MPI_Isend) const starting[BLOCKING][MODES] = {
      {MPI_Isend, MPI_Ibsend, MPI_Issend}, {MPI_Send_init, MPI_Bsend_init, MPI_Ssend_init}};
  Side* s = &m->send;
  Shape shape = shape_make(s->shape, s->elements);
  s->buffer = allocate(SHAPE_SPREAD * s->elements, sizeof(int));
  s->request = MPI_REQUEST_NULL;
  shape_fill(&shape, s->buffer, first_value(all, m));
  const int* from = s->buffer + shape.start;
  if (s->form == BLOCKING && !m->awaited && m->mode != BUFFERED) s->form = IMMEDIATE;
  if (s->form == BLOCKING) {
    blocking[m->mode](from, shape.count, shape.type, s->destination, s->tag, comm);
    fill_with(s->buffer, SHAPE_SPREAD * s->elements, 0);
  } else {
    starting[s->form][m->mode](from, shape.count, shape.type, s->destination, s->tag, comm,
                               &s->request);
  }
  if (s->form == PERSISTENT) MPI_Start(&s->request);
  shape_free(&shape);
}

static void start_receive(Receive* r) {
  Side* s = &r->side;
  Shape shape = shape_make(s->shape, s->elements);
  MPI_Message message;
  s->buffer = allocate(SHAPE_SPREAD * s->elements, sizeof(int));
  s->request = MPI_REQUEST_NULL;
  fill_with(s->buffer, SHAPE_SPREAD * s->elements, GAP);
  int* into = s->buffer + shape.start;
  if (s->form == IMMEDIATE) {
    MPI_Irecv(into, shape.count, shape.type, s->source, s->tag, comm, &s->request);
  } else if (s->form == PERSISTENT) {
    MPI_Recv_init(into, shape.count, shape.type, s->source, s->tag, comm, &s->request);
    MPI_Start(&s->request);
  } else if (s->form == BLOCKING) {
    MPI_Recv(into, shape.count, shape.type, s->source, s->tag, comm, &r->status);
  } else if (s->form == PROBED) {
    MPI_Probe(s->source, s->tag, comm, &r->status);
    MPI_Recv(into, shape.count, shape.type, r->status.MPI_SOURCE, r->status.MPI_TAG, comm,
             MPI_STATUS_IGNORE);
  } else {
    MPI_Mprobe(s->source, s->tag, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(into, shape.count, shape.type, &message, &r->status);
  }
  shape_free(&shape);
}

static void start_receives(Messages* all, bool early) {
  for (Receive* r = all->receives; r < all->receives + all->count; r++) {
    if (r->side.destination == rank && r->early == early) start_receive(r);
  }
}

Messages* messages_begin(void) {
  Messages* all = allocate(1, sizeof *all);
  int space = MPI_BSEND_OVERHEAD;
  plan(all);
  set_step("starting messages");
  for (Message* m = all->messages; m < all->messages + all->count; m++) {
    if (m->send.source != rank || m->mode != BUFFERED) continue;
    space += m->send.elements * (int)sizeof(int) + MPI_BSEND_OVERHEAD;
  }
  MPI_Buffer_attach(allocate(space, 1), space);
  start_receives(all, true);
  for (Message* m = all->messages; m < all->messages + all->count; m++) {
    if (m->send.source == rank) start_send(all, m);
  }
  return all;
}

static void complete(Side* side, MPI_Status* status) {
  if (side->form < BLOCKING) MPI_Wait(&side->request, status);
  if (side->form == PERSISTENT) MPI_Request_free(&side->request);
}

static void check_receive(Messages* all, const Receive* r) {
  Message *m = all->messages, *end = m + all->count;
  const int source = r->status.MPI_SOURCE;
  while (m < end && (m->received || m->send.source != source || !fits(&r->side, &m->send))) m++;
  CHECK(m < end, "rank %d sent no such message", source);
  m->received = true;
  set_step("message %d from %d, mode %d, forms %d to %d, shapes %d to %d", (int)(m - all->messages),
           source, m->mode, m->send.form, r->side.form, m->send.shape, r->side.shape);
  CHECK_EQ(r->status.MPI_TAG, m->send.tag);
  CHECK_EQ(count_of(&r->status, MPI_INT), m->send.elements);
  Shape shape = shape_make(r->side.shape, m->send.elements);
  CHECK_SHAPE(&shape, r->side.buffer, first_value(all, m), 1);
  shape_free(&shape);
}

void messages_finish(Messages* all) {
  set_step("finishing messages");
  start_receives(all, false);
  for (Receive* r = all->receives; r < all->receives + all->count; r++) {
    if (r->side.destination != rank) continue;
    complete(&r->side, &r->status);
    check_receive(all, r);
    free(r->side.buffer);
  }
  for (Message* m = all->messages; m < all->messages + all->count; m++) {
    if (m->send.source != rank) continue;
    complete(&m->send, MPI_STATUS_IGNORE);
    free(m->send.buffer);
  }
  void* space;
  MPI_Buffer_detach(&space, &(int){0});
  free(space);
  free(all);
  MPI_Barrier(comm);  // Keeps the next step's messages from this step's wildcards.
}
