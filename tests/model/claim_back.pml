/* rma/rings.hpp and ring_route.cpp: the target serves a command ring while it is in MPI, and the
 * origin claims records back at any moment. Each is performed once and in order, and all are
 * finished even if the target leaves MPI for good. ring.pml covers the ring itself. */
#define SLOTS 2
#define RECORDS 5

byte slot[SLOTS]; /* The number of the record in it, from 1. */
bool done[SLOTS];
bool reading;
byte read;

byte performed;
byte performing;

#define holds_record(position) (slot[(position) % SLOTS] == (position) + 1)

inline take_turn(most) {
#ifdef FAULT_turn_is_not_atomic
  held = !reading;
  reading = (held -> true : reading);
#else
  d_step { held = !reading; reading = true }
#endif
  if
  :: held ->
#ifndef FAULT_position_is_not_shared
    position = read;
#endif
    do
    :: count < most && holds_record(position) ->
      d_step { assert(performing == 0 && performed == position); performing++ }
#ifdef FAULT_done_comes_first
      done[position % SLOTS] = true;
      d_step { performing--; performed++ }
#else
      d_step { performing--; performed++ }
      done[position % SLOTS] = true;
#endif
      d_step { position++; count++ }
    :: else -> break
    od;
    read = position;
    d_step { reading = false; held = false; count = 0 }
  :: else
  fi
}

active proctype origin() {
  byte published, harvested, position, count;
  bool held;
  do
  :: published < RECORDS && published - harvested < SLOTS ->
    done[published % SLOTS] = false;
    d_step { slot[published % SLOTS] = published + 1; published++ }
  :: harvested < published && done[harvested % SLOTS] ->
    d_step { harvested++; assert(performed >= harvested) }
#ifndef FAULT_origin_never_claims
  :: harvested < published && !reading && holds_record(read) -> take_turn(1)
#endif
  :: harvested == RECORDS -> break
  od
}

active proctype target() {
  byte position, count;
  bool held;
  do
  :: holds_record(read) -> take_turn(SLOTS)
  :: break
  od
}
