#include "collective/transport/shm.h"

#include "base/memory.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Each rank's flag has two cache lines to itself, since CPUs fetch lines in pairs. */
struct flag {
    _Alignas(128) _Atomic uint32_t step;
    _Atomic uint32_t sleepers;
};

static size_t shm_size(int count)
{
    return (size_t)count * (2 * (size_t)GANG_PAGE_SIZE + sizeof(struct flag));
}

static char *page_of(const struct gang_shm *shm, int local, uint32_t step)
{
    return shm->memory + (2 * (size_t)local + step % 2) * GANG_PAGE_SIZE;
}

static struct flag *flag_of(const struct gang_shm *shm, int local)
{
    return (struct flag *)page_of(shm, shm->count, 0) + local;
}

int gang_shm_make(int count, struct gang_error *error)
{
    GANG_AUTO_CLOSE int fd = (int)syscall(SYS_memfd_create, "gangline-board", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)shm_size(count)) < 0)
        return gang_fail_errno(error,
                               "cannot make shared memory (GANGLINE_TRANSPORT=tcp needs none)");
    return gang_take_fd(&fd);
}

int gang_shm_map(struct gang_shm *shm, int fd, struct gang_error *error)
{
    void *memory = mmap(NULL, shm_size(shm->count), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return gang_fail_errno(error, "cannot map the memory shared by this host's ranks");
    shm->memory = memory;
    return 0;
}

void gang_shm_unmap(struct gang_shm *shm)
{
    if (shm->memory)
        munmap(shm->memory, shm_size(shm->count));
    shm->memory = NULL;
}

char *gang_shm_mine(const struct gang_shm *shm)
{
    return page_of(shm, shm->me, shm->step + 1);
}

char *gang_shm_theirs(const struct gang_shm *shm, int local)
{
    return page_of(shm, local, shm->step);
}

/* A peer is one step behind, level, or one ahead. */
static bool is_behind(const struct gang_shm *shm, struct flag *flag)
{
    return atomic_load_explicit(&flag->step, memory_order_acquire) == shm->step - 1;
}

static int await_peer(struct gang_shm *shm, int local, struct gang_error *error)
{
    struct flag *flag = flag_of(shm, local);
    struct gang_waiter *waiter = shm->waiter;
    for (struct gang_pace pace = {0}; is_behind(shm, flag);) {
        if (gang_waiter_spin(waiter, &pace))
            continue;
        /* We announce ourselves and then the kernel looks at the step; the peer sets the step and
         * then looks for sleepers. So one of us sees the other. */
        atomic_fetch_add(&flag->sleepers, 1);
        syscall(SYS_futex, &flag->step, FUTEX_WAIT, shm->step - 1,
                &(struct timespec){.tv_nsec = GANG_NAP_MS * 1000000L});
        atomic_fetch_sub(&flag->sleepers, 1);
        if (is_behind(shm, flag) && gang_waiter_check(waiter, error) < 0)
            return -1;
        /* In this order: it may have taken the step, and then ended, since we last looked. */
        if (waiter->gone[shm->ranks[local]] && is_behind(shm, flag))
            return gang_waiter_fail_on(waiter, shm->ranks[local], "has gone", error);
    }
    return 0;
}

int gang_shm_sync(struct gang_shm *shm, struct gang_error *error)
{
    struct flag *own = flag_of(shm, shm->me);
    atomic_store(&own->step, ++shm->step);
    if (atomic_load(&own->sleepers))
        syscall(SYS_futex, &own->step, FUTEX_WAKE, INT_MAX);
    for (int local = 0; local < shm->count; local++)
        if (local != shm->me && await_peer(shm, local, error) < 0)
            return -1;
    return 0;
}
