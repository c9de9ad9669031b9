/* rma/range_locks.hpp, for a stripe that opens: atomics from seats never fall inside the update of
 * a lock's holder or of an adapter, and nobody waits for ever. */
byte stripe, adapter, seat[2]; /* Odd while held. */
bool open;
byte updating; /* Those in the middle of an update that is not atomic. */

#define odd(word) ((word) % 2 == 1)

inline plain_update() {
  d_step { assert(updating == 0); updating++ }
  updating--
}

inline locked_update(word_sized) {
  do
  :: d_step { !odd(stripe); stripe++ }
    if
    :: open ->
      open = false;
#ifndef FAULT_closing_ignores_seats
      for (each : 0 .. 1) { seen = seat[each]; !odd(seen) || seat[each] != seen }
#endif
    :: else
    fi;
    if
    :: odd(adapter) -> stripe++; !odd(adapter)
    :: else -> break
    fi
  od;
  plain_update();
  if
  :: word_sized -> open = true
  :: true
  fi;
  stripe++
}

active [2] proctype word_updater() {
  byte each, seen, round;
  bool done;
  for (round : 1 .. 2) {
    done = false;
    if
    :: open ->
      seat[_pid]++;
#ifndef FAULT_seat_does_not_look_again
      done = open;
#else
      done = true;
#endif
      done = done && !odd(adapter);
      assert(!done || updating == 0);
      seat[_pid]++
    :: else
    fi;
    if
    :: !done -> locked_update(true)
    :: else
    fi
  }
}

active proctype block_updater() {
  byte each, seen;
  locked_update(false)
}

active proctype distant_rank() {
  adapter++;
  !odd(stripe);
#ifndef FAULT_adapter_ignores_seats
  !odd(seat[0]);
  !odd(seat[1]);
#endif
  plain_update();
  adapter++
}
