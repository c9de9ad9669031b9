/* rma/window_lock.hpp: a writer is alone, and every rank gets the lock, even when one reader keeps
 * it until another reader has it too. The state word is shown as its three fields. */
byte readers, waiting_writers;
bool writer;
byte next_ticket, serving;

byte reading, writing; /* Ranks that believe they hold the lock. */
bool partner_was_in;

#define only_waiting_writers (waiting_writers > 0 && !writer)

inline lock_shared() {
  d_step { readers++; defers = only_waiting_writers; blocked = writer }
  if
  :: defers ->
    readers--;
    if
    :: !only_waiting_writers
#ifndef FAULT_courtesy_never_ends
    :: true
#endif
    fi;
    d_step { readers++; blocked = writer; defers = false }
  :: else
  fi;
#ifndef FAULT_reader_ignores_writer
  d_step { !blocked || !writer; blocked = false }
#endif
}

inline try_lock_shared(insist) {
  d_step { readers++; blocked = writer || (!insist && waiting_writers > 0) }
  if
  :: blocked -> readers--
  :: else
  fi
}

inline lock_exclusive() {
  if
  :: d_step { readers == 0 && waiting_writers == 0 && !writer; writer = true }
  :: readers > 0 || waiting_writers > 0 || writer ->
    waiting_writers++;
    d_step { ticket = next_ticket; next_ticket++ }
    d_step { serving == ticket; ticket = 0 }
    /* The compare-and-swap is repeated until it finds neither kind of holder. */
#ifdef FAULT_writer_does_not_compare
    readers == 0 && !writer;
    d_step { waiting_writers--; writer = true }
#else
    d_step { readers == 0 && !writer; waiting_writers--; writer = true }
#endif
    serving++
  fi
}

inline enter_shared() { d_step { assert(writing == 0); reading++ } }
inline leave_shared() { d_step { reading--; readers-- } }

/* Takes the lock twice, in any of the three ways. */
active [2] proctype anyone() {
  bool defers, blocked;
  byte ticket, round;
  for (round : 1 .. 2) {
    if
    :: lock_exclusive();
      d_step { assert(writing == 0 && reading == 0); writing++ }
      d_step { writing--; writer = false }
    :: lock_shared(); enter_shared(); leave_shared()
    :: try_lock_shared(round == 2);
      if
      :: blocked -> blocked = false
      :: else -> enter_shared(); leave_shared()
      fi
    fi
  }
}

active proctype reader_that_waits() {
  bool defers, blocked;
  lock_shared(); enter_shared();
  partner_was_in;
  leave_shared()
}

active proctype partner() {
  bool defers, blocked;
  lock_shared(); enter_shared();
  partner_was_in = true;
  leave_shared()
}
