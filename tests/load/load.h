// A load runs at a tenth of its size and then whole, to show that its costs grow no faster.
#pragma once

#include "harness.h"

/// Runs `body` at both sizes, scaled by --percent, and prints and judges the costs.
void run_load(const char* name, long full_size, void (*body)(long count));
/// The body calls this when it holds the most.
void note_peak(void);

#define LOAD_CASE(id, full_size)                              \
  static void id##_at(long count);                            \
  CASE(id, .ranks = 2) { run_load(#id, full_size, id##_at); } \
  static void id##_at(long count)
