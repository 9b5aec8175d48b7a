#include "base/socket.h"

#include "base/memory.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t size;
};

struct gang_label gang_endpoint(const char *address, int port)
{
    struct gang_label label;
    if (strchr(address, ':'))
        snprintf(label.text, sizeof label.text, "[%s]:%d", address, port);
    else
        snprintf(label.text, sizeof label.text, "%s:%d", address, port);
    return label;
}

static bool parse_endpoint(const char *endpoint, struct address *address)
{
    memset(address, 0, sizeof *address);
    size_t length = strlen(endpoint);
    if (endpoint[0] == '@' && length <= sizeof address->local.sun_path) {
        address->local.sun_family = AF_UNIX;
        memcpy(address->local.sun_path + 1, endpoint + 1, length - 1);
        address->size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
        return true;
    }

    const char *colon = strrchr(endpoint, ':');
    int64_t port;
    if (!colon || !gang_integer_parse(colon + 1, &port) || port < 0 || port > UINT16_MAX)
        return false;
    int brackets = endpoint[0] == '[';
    char host[INET6_ADDRSTRLEN];
    snprintf(host, sizeof host, "%.*s", (int)(colon - endpoint) - 2 * brackets,
             endpoint + brackets);
    if (brackets) {
        address->v6.sin6_family = AF_INET6;
        address->v6.sin6_port = htons((uint16_t)port);
        address->size = sizeof address->v6;
        return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
    }
    address->v4.sin_family = AF_INET;
    address->v4.sin_port = htons((uint16_t)port);
    address->size = sizeof address->v4;
    return inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
}

static int open_socket(const char *endpoint, struct address *address)
{
    if (!parse_endpoint(endpoint, address)) {
        errno = EINVAL;
        return -1;
    }
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Accepted sockets inherit this from their listener. */
    if (fd >= 0 && address->any.sa_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static int bind_to(const char *endpoint, bool is_fixed)
{
    struct address address;
    GANG_AUTO_CLOSE int fd = open_socket(endpoint, &address);
    if (fd < 0)
        return -1;
    if (address.any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    /* The connections of an earlier listener hold its port for a minute after they close. */
    if (is_fixed)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return bind(fd, &address.any, address.size) < 0 ? -1 : gang_take_fd(&fd);
}

int gang_socket_listen(const char *address, int *port, struct gang_error *error)
{
    GANG_AUTO_CLOSE int fd =
        bind_to(gang_endpoint(address ? address : "::", *port).text, *port != 0);
    if (fd < 0 && !address)
        fd = bind_to(gang_endpoint("0.0.0.0", *port).text, *port != 0); /* a kernel without IPv6 */
    struct address bound = {.size = sizeof bound.v6};
    if (fd < 0 || listen(fd, SOMAXCONN) < 0 || getsockname(fd, &bound.any, &bound.size) < 0)
        return gang_fail_errno(error, "cannot listen on %s", address ? address : "any address");
    *port = ntohs(bound.any.sa_family == AF_INET6 ? bound.v6.sin6_port : bound.v4.sin_port);
    return gang_take_fd(&fd);
}

int gang_socket_listen_local(struct gang_label *endpoint, struct gang_error *error)
{
    uint64_t name;
    randombytes_buf(&name, sizeof name);
    snprintf(endpoint->text, sizeof endpoint->text, "@gangline-%016" PRIx64, name);
    GANG_AUTO_CLOSE int fd = bind_to(endpoint->text, false);
    if (fd < 0 || listen(fd, SOMAXCONN) < 0)
        return gang_fail_errno(error, "cannot listen on a local socket");
    return gang_take_fd(&fd);
}

int gang_socket_claim(const char *format, ...)
{
    char endpoint[sizeof(struct gang_label)] = "@gangline-";
    size_t used = strlen(endpoint);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(endpoint + used, sizeof endpoint - used, format, arguments);
    va_end(arguments);
    return bind_to(endpoint, false);
}

int gang_socket_dial(const char *endpoint, struct gang_error *error)
{
    struct address address;
    GANG_AUTO_CLOSE int fd = open_socket(endpoint, &address);
    if (fd < 0 || (connect(fd, &address.any, address.size) < 0 && errno != EINPROGRESS))
        return gang_fail_errno(error, "cannot connect to %s", endpoint);
    return gang_take_fd(&fd);
}

int gang_socket_error(int fd)
{
    int cause = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) < 0)
        return errno;
    return cause;
}

bool gang_socket_is_exhausted(int cause)
{
    return cause == EMFILE || cause == ENFILE;
}

int gang_socket_accept(int listener)
{
    return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}
