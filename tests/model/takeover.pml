/* rma/network_route.cpp, takeover.cpp and engine_messages.cpp: an origin sends batches, revokes them
 * at any moment and performs them by RDMA. Each is performed once and in order, and all are finished
 * even if the target leaves MPI for good, and though another origin shares the generation word. */
#define BATCHES 3
#define MOST_REVOCATIONS 2

mtype = { answer, refusal };
chan to_target = [12] of { byte, byte, byte }; /* Batch, number, generation. */
chan to_origin = [12] of { mtype, byte, byte }; /* Kind, number, generation. */

byte generation_word, note; /* In the target's memory. */
bool target_has_left;

byte performed;
bool performing;

inline perform(batch) {
  d_step { assert(!performing && performed == batch); performing = true }
  d_step { performing = false; performed++ }
}

/* The origin's state. Its flights are the batches from `retired` up to `issued`. */
byte issued, retired, sent, last_number, generation;
byte number_of[BATCHES];
bool revoked, absent;

inline send_held() {
  revoked = revoked && sent > 0;
  do
#ifdef FAULT_new_batches_overtake
  :: retired + sent < issued && !absent ->
#else
  :: retired + sent < issued && !absent && !revoked ->
#endif
    last_number++;
    number_of[retired + sent] = last_number;
    if
    :: target_has_left /* The model's queue is finite. */
    :: else -> to_target!retired + sent, last_number, generation
    fi;
    sent++
  :: else -> break
  od
}

inline revoke() {
#ifdef FAULT_origin_reads_first
  last_taken_up = note;
  d_step { generation_word++; generation = generation_word }
#else
  d_step { generation_word++; generation = generation_word }
  last_taken_up = note;
#endif
  d_step {
    do
    :: sent > 0 && number_of[retired + sent - 1] > last_taken_up -> sent--; absent = true
    :: else -> break
    od;
    revoked = true; last_taken_up = 0; revocations++
  }
}

inline receive() {
  absent = false;
  if
  :: kind == answer ->
    do
    :: sent > 0 && number_of[retired] <= number -> retired++; sent--; assert(performed >= retired)
    :: else -> break
    od
#ifdef FAULT_any_refusal_counts
  :: kind == refusal && sent > 0 ->
#else
  :: kind == refusal && sent > 0 && number_of[retired] == number ->
#endif
    sent = 0;
    generation = (named > generation -> named : generation)
  :: else
  fi;
  kind = 0; number = 0; named = 0;
  send_held()
}

active proctype origin() {
  mtype kind;
  byte number, named, last_taken_up, revocations;
  do
  :: atomic { issued < BATCHES -> issued++; send_held() }
  :: atomic { to_origin?kind, number, named -> receive() }
  /* The bound only keeps the search finite, and does not hold once the target has left. */
  :: sent > 0 && !revoked && (revocations < MOST_REVOCATIONS || target_has_left) -> revoke()
  :: sent == 0 && retired < issued ->
    atomic { send_held() }
    if
    :: sent == 0 -> perform(retired); retired++
    :: else
    fi
  :: retired == BATCHES -> break
  od
}

active proctype target() {
  byte batch, number, named, current;
  do
  :: to_target?batch, number, named ->
#ifdef FAULT_target_reads_first
    current = generation_word;
    note = number;
#else
    note = number;
    current = generation_word;
#endif
    if
    :: current == named -> perform(batch); to_origin!answer, number, named
    :: else -> to_origin!refusal, number, current
    fi;
    d_step { batch = 0; number = 0; named = 0; current = 0 }
  :: target_has_left = true; break
  od
}

active proctype other_origin() { generation_word++ }
