/* A few threads that all run one function, with a lock and a condition to share. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

struct gang_thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* on the steady clock */
    bool is_stopping;
    pthread_t *threads;
    int count;
    pid_t process;
};

/* Fewer than `count` will do, if the system has no more. They take no signals. */
int gang_thread_pool_start(struct gang_thread_pool *pool, int count, void *(*work)(void *context),
                           void *context, struct gang_error *error);

/* Whether this is a child of fork, which has none of the threads. */
bool gang_thread_pool_is_lost(const struct gang_thread_pool *pool);

/* Tells them to stop, and waits. It takes a thread pool that is all zeroes too. */
void gang_thread_pool_stop(struct gang_thread_pool *pool);
