/* The calls of ours that glibc before 2.28 may lack. The build puts this ahead of every source
 * there, and nowhere else. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 26)
static inline void *reallocarray(void *array, size_t count, size_t size)
{
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes))
        return realloc(array, bytes);
    errno = ENOMEM;
    return NULL;
}
#endif

#if !__GLIBC_PREREQ(2, 27)
#define MFD_CLOEXEC 1U

static inline int memfd_create(const char *name, unsigned flags)
{
    return (int)syscall(SYS_memfd_create, name, flags);
}
#endif

#if !__GLIBC_PREREQ(2, 28)
#define RENAME_NOREPLACE (1 << 0)

static inline int renameat2(int from_folder, const char *from, int to_folder, const char *to,
                            unsigned flags)
{
    return (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
}
#endif
