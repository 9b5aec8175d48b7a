#include "remote/client_stream.h"

#include <errno.h>
#include <sys/socket.h>

int gang_client_stream_read(int socket, struct gang_buffer *lines)
{
    for (;;) {
        unsigned char byte;
        ssize_t got = recv(socket, &byte, 1, MSG_DONTWAIT);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? GANG_CLIENT_SILENT : GANG_CLIENT_GONE;
        if (byte < ' ' && byte != '\n')
            return byte;
        gang_buffer_append(lines, &byte, 1);
    }
}
