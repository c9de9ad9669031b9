// The plan of one epoch: epoch_plan.c draws and models it, and epoch_run.c carries it out.
#pragma once

#include "program.h"

struct Memory {
  Window window;
  MPI_Datatype element;  ///< MPI_INT or MPI_LONG.
  int width, length;     ///< Bytes of an element, and elements of a rank.
  long* model;           ///< What every rank's window should hold.
};

typedef enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, SWAP, INCREMENT } Call;
typedef enum { LATER, BY_REQUEST, BY_LOCAL_FLUSH } Completion;

typedef struct {
  int origin, target, offset, elements;
  Call call;  ///< INCREMENT is a get, a flush and a put, under an exclusive lock.
  MPI_Op op;
  ShapeKind origin_shape, target_shape, result_shape;
  bool flush_first;
  Completion completion;
  int salt;        ///< Decides the operands.
  long compare;    ///< For SWAP.
  long* expected;  ///< What this rank's operation fetches; null if that is not determined.
} Access;

enum { MOST_ACCESSES = 120 };

typedef struct {
  Sync sync;  ///< FENCE, POST_START, or LOCK_ALL for a mixture of all locks.
  bool locks_all[MAX_RANKS], exclusive[MAX_RANKS][MAX_RANKS];
  int sleeper;  ///< A rank that leaves MPI for a moment, if there is such a rank.
  int count;
  Access accesses[MOST_ACCESSES];
} Epoch;

long operand(const Access* access, int i);
/// Draws a legal epoch, and brings the model to its end.
void plan_epoch(Memory* memory, Epoch* epoch);
