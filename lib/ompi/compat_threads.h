/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Open MPI 5.0's headers include those of its pthreads component, which it does not install. This
 * stands in for them, with what the others use.
 */
#pragma once

#include <opal/constants.h>
#include <pthread.h>
#include <sched.h>

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;
typedef pthread_key_t opal_tsd_key_t;

static inline void opal_thread_yield(void) { sched_yield(); }

#define opal_thread_internal_mutex_init(mutex, is_recursive) pthread_mutex_init(mutex, NULL)
#define opal_thread_internal_mutex_destroy pthread_mutex_destroy
#define opal_thread_internal_mutex_lock pthread_mutex_lock
#define opal_thread_internal_mutex_trylock(mutex) (pthread_mutex_trylock(mutex) != 0)
#define opal_thread_internal_mutex_unlock pthread_mutex_unlock
#define opal_thread_internal_cond_init(condition) pthread_cond_init(condition, NULL)
#define opal_thread_internal_cond_destroy pthread_cond_destroy
#define opal_thread_internal_cond_signal pthread_cond_signal
#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key), OPAL_SUCCESS)
