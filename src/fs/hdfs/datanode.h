/* Reading a block straight from a DataNode, by version 28 of its data transfer protocol. Every byte
 * is checked against the checksum that was stored with it. */
#pragma once

#include "base/buffer.h"
#include "base/units.h"

#include <jansson.h>
#include <sys/types.h>

/* Start with {.fd = -1} and a timeout. It keeps its connection from one request to the next. */
struct gang_datanode {
    int fd;
    int64_t timeout_ms;
    struct gang_label endpoint;
    uint64_t position, end; /* in the block: of the next byte to give, and of the request */
    uint64_t arrived;       /* the offset at which the next packet must start */
    int checksum_type;
    size_t checked_size;       /* how many bytes one checksum covers */
    struct gang_buffer sums;   /* of the latest packet */
    struct gang_buffer unread; /* checked, and not yet given */
};

/* `block` is one of the NameNode's LocatedBlocks, and `endpoint` is as in base/socket.h. */
int gang_datanode_request(struct gang_datanode *datanode, const char *endpoint, const json_t *block,
                          uint64_t begin, uint64_t end, struct gang_error *error);

/* The next bytes of the request, which must have some left. GANG_ERROR_DATA is a wrong checksum. */
ssize_t gang_datanode_receive(struct gang_datanode *datanode, void *buffer, size_t size,
                              struct gang_error *error);

void gang_datanode_close(struct gang_datanode *datanode);
