/* Counts the instructions of two ranks that share the one CPU of a guest run with -icount shift=0,
 * where the time-stamp counter advances by one for each instruction. */
#pragma once

/* Both ranks call `batch`, which does `operations` of something, several times. Rank 0 prints
 * `name` and the medians for one operation: of all instructions, of those in user space, and of
 * yields. */
void measure(const char* name, int operations, void (*batch)(int operations));

void require(int condition, const char* what);
