/* Allocation that cannot fail, and clean-up at the end of a scope.
 *
 * The functions here end the process when memory runs out, so they are for the executable alone.
 * They are not linked into the library, which runs inside the user's process. */
#pragma once

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GANG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define GANG_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GANG_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For the `reserved` arrays of public structs, which a later release may give a meaning. */
#define GANG_IS_ZERO(array) (memcmp(array, (char[sizeof(array)]){0}, sizeof(array)) == 0)

static inline void gang_free_at(void *variable)
{
    free(*(void **)variable);
}

/* Closes *fd if it is open, sets it to -1, and leaves errno alone. */
static inline void gang_close_at(int *fd)
{
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

#define GANG_AUTO_FREE __attribute__((cleanup(gang_free_at)))
#define GANG_AUTO_CLOSE __attribute__((cleanup(gang_close_at)))

/* Moves a descriptor out of a GANG_AUTO_CLOSE variable. */
static inline int gang_take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

void *gang_must(void *allocated) __attribute__((returns_nonnull));
void *gang_allocate(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
char *gang_format(const char *format, ...) GANG_PRINTF(1, 2) __attribute__((returns_nonnull));

/* Returns `array`, which holds `count` items, with room for one more, zeroed. */
void *gang_grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

/* Frees *place and puts a copy of `text` there. */
void gang_set_text(char **place, const char *text);
