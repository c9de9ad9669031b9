// A random program is a series of steps. Each has an epoch, with messages and partitions in
// flight around it. Every rank draws the same plan, and models its result sequentially.
#pragma once

#include "shape.h"
#include "window.h"

/// A number from 0 to limit - 1. All ranks must draw alike.
int draw(int limit);
bool one_in(int chances);
/// From 1 to `most`, with each order of magnitude about equally likely.
int draw_length(int most);
/// A shape that can have this many elements.
ShapeKind draw_shape(int elements);

typedef struct Memory Memory;
Memory* memory_open(void);
void run_epoch(Memory* memory);
void memory_close(Memory* memory);

typedef struct Messages Messages;
Messages* messages_begin(void);
void messages_finish(Messages* messages);

typedef struct Partitions Partitions;
Partitions* partitions_begin(void);
void partitions_finish(Partitions* partitions);
