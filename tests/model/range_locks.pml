/* rma/range_locks.hpp and AdapterMemory in takeover.cpp: processors lock stripes, adapters lock one
 * word of their own, and no atomic spans the two. Accumulates exclude each other, nobody waits for
 * ever, and a reader that takes no lock never accepts half an update.
 * seats.pml adds open stripes. */
byte stripe[2], adapter; /* Odd while held. */
byte first_half[2], second_half[2];

#define odd(word) ((word) % 2 == 1)

inline accumulate(place) {
  d_step { assert(first_half[place] == second_half[place]); first_half[place]++ }
  second_half[place]++
}

/* One takes stripe 1 alone, and the other both. */
active [2] proctype processor() {
  byte each;
  do
  :: for (each : _pid .. 1) { d_step { !odd(stripe[each]); stripe[each]++ } }
#ifndef FAULT_processor_ignores_adapter
    if
    :: odd(adapter) ->
#ifndef FAULT_processor_does_not_step_back
      for (each : _pid .. 1) { stripe[each]++ }
#endif
      !odd(adapter)
    :: else -> break
    fi
#else
    break
#endif
  od;
  for (each : _pid .. 1) { accumulate(each) }
  for (each : _pid .. 1) { stripe[each]++ }
}

active [2] proctype distant_rank() {
  d_step { !odd(adapter); adapter++ }
#ifndef FAULT_adapter_ignores_stripes
  !odd(stripe[1]);
#endif
  accumulate(1);
  adapter++
}

active proctype reader() {
  byte own, distant, first, second;
  own = stripe[1];
  distant = adapter;
  if
  :: !odd(own) && !odd(distant) ->
    first = first_half[1];
    second = second_half[1];
    if
    :: stripe[1] == own ->
#ifdef FAULT_reader_ignores_adapter
      assert(first == second)
#else
      assert(first == second || adapter != distant)
#endif
    :: else
    fi
  :: else
  fi
}
