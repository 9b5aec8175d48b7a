/* The archives of libuv and libevent refer to these, for functions that we never call or that can
 * do without. In a static program they would bring in glibc's loader of name services, so the
 * linker is told to use ours instead. */
#include <errno.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses) */
#define STAND_IN(name, type, result)                                                               \
    type __wrap_##name(void);                                                                      \
    type __wrap_##name(void)                                                                       \
    {                                                                                              \
        return result;                                                                             \
    }

STAND_IN(getpwuid_r, int, ENOSYS)
STAND_IN(getaddrinfo, int, -1)
STAND_IN(getprotobynumber, void *, 0)
STAND_IN(getservbyname, void *, 0)
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
