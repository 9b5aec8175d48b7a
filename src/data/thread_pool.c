#include "data/thread_pool.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int gang_thread_pool_start(struct gang_thread_pool *pool, int count, void *(*work)(void *context),
                           void *context, struct gang_error *error)
{
    *pool = (struct gang_thread_pool){PTHREAD_MUTEX_INITIALIZER, .process = getpid(),
                                      .threads = calloc((size_t)count, sizeof *pool->threads)};
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->changed, &steady);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pool->threads ? 0 : ENOMEM;
    while (pool->count < count && !cause)
        pool->count += !(cause = pthread_create(&pool->threads[pool->count], NULL, work, context));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return pool->count ? 0 : gang_fail_errno(error, "cannot start a thread to read with");
}

bool gang_thread_pool_is_lost(const struct gang_thread_pool *pool)
{
    return pool->count && pool->process != getpid();
}

void gang_thread_pool_stop(struct gang_thread_pool *pool)
{
    if (pool->count) {
        pthread_mutex_lock(&pool->lock);
        pool->is_stopping = true;
        pthread_cond_broadcast(&pool->changed);
        pthread_mutex_unlock(&pool->lock);
    }
    while (pool->count)
        pthread_join(pool->threads[--pool->count], NULL);
    free(pool->threads);
    pool->threads = NULL;
}
