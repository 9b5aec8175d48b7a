/* What every program in our pods needs of the pod. */
#include "engine/kubernetes/pod/programs.h"

#include "base/file.h"
#include "engine/kubernetes/layout.h"

#include <fcntl.h>
#include <sys/stat.h>

int gang_pod_read_secret(struct gang_key *secret, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    const char *hex = gang_file_peek(&text, GANG_POD_BOOT, GANG_POD_SECRET);
    if (hex && gang_key_parse(secret, hex))
        return 0;
    return gang_fail(error, "the job's secret is not in " GANG_POD_BOOT);
}

void gang_pod_quit(int signal)
{
    _exit(GANG_EXIT_SIGNAL + signal);
}

int gang_pod_open_users(void)
{
    return open(GANG_POD_USERS, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR);
}
