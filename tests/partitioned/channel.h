// One side of a partitioned transfer of integers, with its buffer.
#pragma once

#include "harness.h"

typedef struct {
  MPI_Request request;
  int* data;
  int parts, each;
  bool sends;
} Channel;

Channel channel_to(MPI_Comm members, int peer, int tag, int parts, int each);
Channel channel_from(MPI_Comm members, int peer, int tag, int parts, int each);
/// In a group of two: the sending side on rank 0, and the receiving side on rank 1.
Channel channel_of_pair(int tag, int parts, int each);
void channel_free(Channel* c);

/// Writes a partition as its piece of first, first + 1, ..., and marks it ready.
void ready_one(const Channel* c, int part, int first);
void ready_all(const Channel* c, int first);
bool has_arrived(const Channel* c, int part);
/// Polls until the partition has arrived, and checks its piece of first, first + 1, ...
void await_one(const Channel* c, int part, int first);
/// Waits for the request, and checks that the buffer holds first, first + 1, ...
void finish_round(Channel* c, int first);
/// One whole round on both channels of this rank.
void run_round(Channel* out, Channel* in, int first_sent, int first_received);
