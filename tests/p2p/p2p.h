// What the point-to-point cases share.
#pragma once

#include "harness.h"

typedef enum { STANDARD, BUFFERED, SYNCHRONOUS, READY, MODES } Mode;

typedef int Send(const void*, int, MPI_Datatype, int, int, MPI_Comm);
typedef int StartSend(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);
extern Send* const blocking_send[MODES];
extern StartSend* const immediate_send[MODES];
extern StartSend* const persistent_send[MODES];

/// Attaches a buffer of exactly the size that the standard prescribes for these messages.
void attach_buffer(int messages, int ints_each);
void detach_buffer(void);
/// Nothing that the case has not received is waiting on `comm`. Collective.
void check_no_message_is_left(void);

#define CHECK_STATUS(status, source, tag, ints) \
  check_status(__FILE__, __LINE__, status, source, tag, ints)
void check_status(const char* file, int line, const MPI_Status* status, int source, int tag,
                  int ints);
/// Each rank exchanges a small and a large message with each rank that `members` lets it address.
void exchange_with_all(MPI_Comm members);
