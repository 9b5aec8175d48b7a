/* gangline-boot: the first program in each of our containers. The image may have no shell and no
 * tools, and a ConfigMap holds a MiB, which is less than the executable. So that comes compressed
 * and in parts, and this puts it together and becomes it. */
#include "engine/kubernetes/layout.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define EXECUTABLE GANG_POD_BIN "/gangline"

enum {
    EXIT_ERROR = 125,
    STEP = 128 << 10
};

static int fail(const char *what)
{
    fprintf(stderr, "gangline: cannot %s " EXECUTABLE ": %s\n", what, strerror(errno));
    return EXIT_ERROR;
}

/* Each part is a gzip file. */
static int append_parts(int fd)
{
    static char bytes[STEP];
    for (int number = 0;; number++) {
        char path[sizeof GANG_POD_BOOT + 32];
        snprintf(path, sizeof path, GANG_POD_BOOT "/" GANG_POD_PART "%d", number);
        gzFile part = gzopen(path, "rb");
        if (!part)
            return errno == ENOENT && number > 0 ? 0 : -1;
        int size;
        while ((size = gzread(part, bytes, sizeof bytes)) > 0 &&
               write(fd, bytes, (size_t)size) == size) {
        }
        gzclose(part);
        if (size != 0)
            return -1;
    }
}

/* Two may do this at once, so it appears whole or not at all. */
static int assemble(void)
{
    mkdir(GANG_POD_PACKAGE, ACCESSPERMS);
    mkdir(GANG_POD_PACKAGE "/gangline", ACCESSPERMS);
    mkdir(GANG_POD_BIN, ACCESSPERMS);
    char draft[] = EXECUTABLE ".XXXXXX";
    int fd = mkstemp(draft);
    if (fd < 0 || append_parts(fd) < 0 || fchmod(fd, ACCESSPERMS & ~(S_IWGRP | S_IWOTH)) < 0 ||
        close(fd) < 0 || (link(draft, EXECUTABLE) < 0 && errno != EEXIST))
        return -1;
    return unlink(draft);
}

int main(int argc, char **argv)
{
    if (access(EXECUTABLE, X_OK) < 0 && assemble() < 0)
        return fail("write");
    /* NOLINTNEXTLINE(*GenericTaint): the program is fixed, and the arguments are meant for it */
    execv(EXECUTABLE, argv);
    return fail("run");
}
