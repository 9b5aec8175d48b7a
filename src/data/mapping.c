#include "data/mapping.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
    MOST_AT_ONCE = 64,
    HUGE_PAGE = 2 << 20,
};

/* Not thread-local, since a handler's first touch of such a variable may allocate. */
static struct mapping {
    char *_Atomic start; /* NULL if it is free */
    _Atomic size_t size;
    atomic_bool has_failed;
} mappings[MOST_AT_ONCE];

static struct sigaction earlier;

static void on_fault(int number, siginfo_t *facts, void *context)
{
    for (struct mapping *one = mappings; one < mappings + MOST_AT_ONCE; one++) {
        char *start = one->start;
        if (!start || (uintptr_t)facts->si_addr - (uintptr_t)start >= one->size)
            continue;
        one->has_failed = true;
        if (mmap(start, one->size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            start)
            return;
    }
    sigaction(SIGBUS, &earlier, NULL);
    if (facts->si_code <= 0) /* it was sent, so it will not come again by itself */
        raise(number);
}

static void install(void)
{
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &earlier);
}

static bool catches_faults(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    struct sigaction now;
    sigset_t fault;
    sigemptyset(&fault);
    sigaddset(&fault, SIGBUS);
    return sigaction(SIGBUS, NULL, &now) == 0 && now.sa_sigaction == on_fault &&
           pthread_sigmask(SIG_UNBLOCK, &fault, NULL) == 0;
}

bool gang_mapping_look(int fd, uint64_t offset, size_t size,
                       void (*look)(struct gang_slice bytes, void *context), void *context)
{
    /* The kernel maps a huge page in one go only if all of it is asked for. What lies past the end
     * of the file is never touched. */
    size_t lead = offset % HUGE_PAGE;
    size_t length = (lead + size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    char *start = catches_faults()
                      ? mmap(NULL, length, PROT_READ, MAP_SHARED, fd, (off_t)(offset - lead))
                      : MAP_FAILED;
    if (start == MAP_FAILED)
        return false;
    bool is_whole = false;
    for (struct mapping *one = mappings; one < mappings + MOST_AT_ONCE; one++) {
        if (!atomic_compare_exchange_strong(&one->start, &(char *){NULL}, start))
            continue;
        one->has_failed = false;
        one->size = length;
        look((struct gang_slice){start + lead, size}, context);
        is_whole = !one->has_failed;
        one->size = 0;
        one->start = NULL;
        break;
    }
    munmap(start, length);
    return is_whole;
}
