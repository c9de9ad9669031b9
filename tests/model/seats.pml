/* rma/range_locks.hpp, for one stripe that is opened and closed: no update from a seat overlaps one
 * under the stripe's or the adapter's lock, or a read that passes for undisturbed. */
byte stripe, adapter, seat[2]; /* Odd while held. */
bool open = true; /* One processor may close it, and open it again, while the other takes a seat. */

byte under_lock, from_seats; /* Updates in progress. */
bool read_is_disturbed;

#define odd(word) ((word) % 2 == 1)

inline update_under_lock() {
  d_step { assert(under_lock == 0 && from_seats == 0); under_lock++; read_is_disturbed = true }
  d_step { under_lock--; read_is_disturbed = true }
}

inline lock() {
  do
  :: d_step { !odd(stripe); stripe++ }
    if
    :: open ->
      open = false;
#ifndef FAULT_closing_does_not_wait
      !odd(seat[1 - _pid])
#endif
    :: else
    fi;
    if
    :: odd(adapter) -> stripe++; !odd(adapter)
    :: else -> break
    fi
  od
}

active [2] proctype processor() {
  bool seated;
  if
  :: open ->
    seat[_pid]++;
#ifdef FAULT_seat_trusts_the_hint
    seated = true;
#else
    seated = open;
#endif
    seated = seated && !odd(adapter);
    if
    :: seated ->
      d_step { assert(under_lock == 0); from_seats++; read_is_disturbed = true }
      d_step { from_seats--; read_is_disturbed = true }
    :: else
    fi;
    d_step { seat[_pid]++; seated = false }
  :: lock();
    update_under_lock();
    if
    :: open = true
    :: skip
    fi;
    stripe++
  fi
}

active proctype distant_rank() {
  adapter++;
  !odd(stripe);
#ifndef FAULT_adapter_ignores_seats
  !odd(seat[0]);
  !odd(seat[1]);
#endif
  update_under_lock();
  adapter++
}

active proctype reader() {
  byte own, distant;
  bool accepted, disturbed;
  own = stripe;
  distant = adapter;
  read_is_disturbed = under_lock + from_seats > 0;
  disturbed = read_is_disturbed;
#ifdef FAULT_reader_ignores_openness
  accepted = true;
#else
  accepted = !open;
#endif
  accepted = accepted && !odd(own) && stripe == own;
  assert(!(accepted && !odd(distant) && adapter == distant && disturbed))
}
