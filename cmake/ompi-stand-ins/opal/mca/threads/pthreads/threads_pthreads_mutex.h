// Stands in for a header that Open MPI includes but does not install. It has only what the
// installed inline functions name; the layout guard checks the size of opal_mutex_t.
#pragma once

#include <pthread.h>

using opal_thread_internal_mutex_t = pthread_mutex_t;
using opal_thread_internal_cond_t = pthread_cond_t;

inline constexpr auto opal_thread_internal_mutex_lock = pthread_mutex_lock;
inline constexpr auto opal_thread_internal_mutex_trylock = pthread_mutex_trylock;
inline constexpr auto opal_thread_internal_mutex_unlock = pthread_mutex_unlock;
inline constexpr auto opal_thread_internal_mutex_destroy = pthread_mutex_destroy;
inline constexpr auto opal_thread_internal_cond_signal = pthread_cond_signal;
inline constexpr auto opal_thread_internal_cond_destroy = pthread_cond_destroy;

inline int opal_thread_internal_cond_init(pthread_cond_t* condition) {
  return pthread_cond_init(condition, nullptr);
}

inline int opal_thread_internal_mutex_init(pthread_mutex_t* mutex, bool recursive) {
  *mutex = PTHREAD_MUTEX_INITIALIZER;
  if (recursive) *mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  return 0;
}
