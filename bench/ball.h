// The buffer of a ping-pong. Each rank sends back what it received, so the data crosses cores.
#pragma once

#include "bench.h"

typedef struct {
  double* words;
  Shape shape;
  size_t last;  ///< The first and last words count the hops.
  bool serves;  ///< Ranks take turns by batch, so both directions must carry new data.
} Ball;

Ball make_ball(Shape shape);
void reset_ball(Ball* ball);

/// Marks the ball before it is sent.
static inline void hit(Ball* ball) {
  ball->words[0] += 1;
  ball->words[ball->last] += 1;
}

/// Whether the ball made that many round trips whole, and its gaps are untouched.
bool ball_is_whole(const Ball* ball, long rounds);
