/* shm/ring.hpp: one writer and one reader, in units of cache lines. Each record arrives once, whole
 * and in order, neither side waits for ever, and old payload never passes for a header, although
 * here it always imitates the very header that the reader expects next in its line. */
#define LINES 6
#define LARGEST 2
#define RECORDS 7

#define offset(position) ((position) % LINES)
#define next_lap(position) ((position) - offset(position) + LINES)
#define stamp(position) ((position) + 1)
#define FORGED 255

typedef Line {
  byte stamp;  /* These three are the first word, which one store writes. */
  byte lines;
  bool ends_lap;
  byte record; /* The rest of the line. */
}
Line ring[LINES];
byte released;

inline publish(count, rewind) {
  for (line : 1 .. count - 1) { holds_payload[offset(position) + line] = true }
  line = offset(position) + (count == 0 -> 1 : count);
#ifndef FAULT_payload_is_not_cleared
  if
  :: !rewind && holds_payload[line] -> holds_payload[line] = false; ring[line].stamp = 0
  :: else
  fi;
#endif
  d_step {
    ring[offset(position)].stamp = stamp(position);
    ring[offset(position)].lines = count;
    ring[offset(position)].ends_lap = rewind;
    position = (rewind -> next_lap(position) : position + count);
    line = 0
  }
}

#ifdef FAULT_no_spare_line
#define SPARE 0
#else
#define SPARE 1
#endif
#define fits (position + size + SPARE <= next_lap(position) && position + size + SPARE <= released + LINES)

active proctype writer() {
  bool holds_payload[LINES];
  bool rewinds;
  byte position, record, size, line;
  for (record : 1 .. RECORDS) {
    select (size : 1 .. LARGEST);
    if
    :: offset(position) + size >= LINES -> publish(0, true)
    :: else
    fi;
#ifndef FAULT_release_is_not_awaited
    fits;
#endif
    for (line : 0 .. size - 1) {
      ring[offset(position) + line].record = record;
      if
      :: line > 0 -> ring[offset(position) + line].stamp = FORGED
      :: else
      fi
    }
    if
    :: rewinds = true
    :: rewinds = false
    fi;
    publish(size, rewinds)
  }
}

active proctype reader() {
  byte position, record = 1, size, line;
  bool rewind;
  do
  :: record > RECORDS -> break
  :: else ->
    d_step {
      ring[offset(position)].stamp == stamp(position) || ring[offset(position)].stamp == FORGED;
      assert(ring[offset(position)].stamp != FORGED);
      size = ring[offset(position)].lines;
      rewind = ring[offset(position)].ends_lap
    }
    for (line : 0 .. size - 1) { assert(ring[offset(position) + line].record == record) }
    position = (rewind -> next_lap(position) : position + size);
    if
    :: size > 0 -> record++; released = position
    :: else /* Like peek, which pops an empty record and releases nothing. */
    fi
  od
}
