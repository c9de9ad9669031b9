// Stands in for a header that Open MPI includes but does not install.
#pragma once

#include "opal/mca/threads/pthreads/threads_pthreads.h"

static inline void opal_thread_yield() { opal_threads_pthreads_yield_fn(); }
