#include "ball.h"

static double gap_value(void) { return -1 - job.rank; }

Ball make_ball(Shape shape) {
  return (Ball){.words = allocate(span(shape) * sizeof(double)),
                .shape = shape,
                .last = span(shape) - shape.stride + shape.words - 1};
}

void reset_ball(Ball* ball) {
  const Shape shape = ball->shape;
  ball->serves = job.first == (job.batch % 2 == 0);
  for (size_t start = 0; start < span(shape); start += shape.stride) {
    for (int i = 0; i < shape.stride; ++i) {
      ball->words[start + i] = ball->serves && i < shape.words ? pattern(start + i) : gap_value();
    }
  }
}

bool ball_is_whole(const Ball* ball, long rounds) {
  const Shape shape = ball->shape;
  for (size_t start = 0; start < span(shape); start += shape.stride) {
    for (size_t at = start; at < start + shape.stride; ++at) {
      const long hits = 2 * rounds * ((at == 0) + (at == ball->last));
      const double expected = at < start + shape.words ? pattern(at) + (double)hits : gap_value();
      if (ball->words[at] != expected) return false;
    }
  }
  return true;
}
