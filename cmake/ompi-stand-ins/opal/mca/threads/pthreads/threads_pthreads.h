// Stands in for a header that Open MPI includes but does not install.
#pragma once

extern void (*opal_threads_pthreads_yield_fn)(void);
