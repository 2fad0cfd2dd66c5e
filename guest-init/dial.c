#include "guest-init/dial.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "common/channel/protocol.h"
#include "common/io.h"
#include "guest-init/relay.h"

#define TIMEOUT_S 10

/* -1 if nothing takes the connection. cc-init is in the workload's network namespace. */
static int connect_to(const struct sockaddr *address, socklen_t len) {
    const struct timeval patience = {.tv_sec = TIMEOUT_S}; /* For a server whose backlog is full. */
    CC_AUTO_CLOSE int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool connected = fd >= 0 &&
                     setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
                     setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
                     connect(fd, address, len) == 0;
    return connected ? CC_MOVE_FD(fd) : -1;
}

/* A server that binds "localhost" may have either address alone. */
static int dial(in_port_t port) {
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = connect_to((struct sockaddr *)&v4, sizeof v4);
    return fd >= 0 ? fd : connect_to((struct sockaddr *)&v6, sizeof v6);
}

void cc_dial_serve(cc_init *init, int stream) {
    cc_error ignored;
    in_port_t port = 0;
    if (!cc_io_read_exact(stream, &port, sizeof port, CC_NEVER, &ignored)) {
        return;
    }
    bool room = atomic_fetch_add(&init->dialled, 1) < CC_PORT_CONNECTIONS_MAX;
    CC_AUTO_CLOSE int server = room ? dial(port) : -1;
    uint8_t answer = !room ? CC_PORT_BUSY : server < 0 ? CC_PORT_CLOSED : CC_PORT_OPEN;
    if (cc_io_write_all(stream, CC_BYTES_OF(answer), CC_NEVER, &ignored) && server >= 0) {
        cc_relay(stream, server);
    }
    (void)atomic_fetch_sub(&init->dialled, 1);
}
