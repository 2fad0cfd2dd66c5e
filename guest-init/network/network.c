#include "guest-init/network/network.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/frame.h"
#include "common/io.h"
#include "guest-init/log.h"
#include "guest-init/network/capture.h"
#include "guest-init/network/protocol.h"
#include "guest-init/network/trust.h"
#include "guest-init/relay.h"
#include "guest-init/rootfs.h"

#define RETRY_MS 50

/* For each use: a restore replaces the mount. */
static int open_root(void) {
    return open(CC_ROOTFS, O_PATH | O_CLOEXEC);
}

bool cc_network_open(cc_network *network, cc_error *err) {
    if (!cc_capture_start(&network->listener, &network->resolver, err)) {
        return false;
    }
    /* An odd image still runs commands, though perhaps without names. */
    CC_AUTO_CLOSE int root = open_root();
    if (!cc_trust_prepare(root, err)) {
        cc_guest_log("network: %s", err->message);
    }
    return true;
}

static bool install_trust(int stream, cc_bytes ca, cc_error *err) {
    CC_AUTO_CLOSE int root = open_root();
    bool has_roots = false;
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame roots;
    return cc_trust_install(root, ca, &has_roots, err) &&
           (has_roots ||
            (cc_frame_write(stream, CC_EGRESS_NO_ROOTS, (cc_bytes){0}, CC_NEVER, err) &&
             cc_frame_read(stream, CC_EGRESS_ROOTS_MAX, CC_NEVER, &storage, &roots, err) &&
             cc_trust_add_roots(root, roots.payload, err)));
}

static bool serve_trust(int stream, cc_bytes ca, cc_error *err) {
    cc_error failure;
    const char *answer = install_trust(stream, ca, &failure) ? "" : failure.message;
    return cc_frame_write(stream, CC_EGRESS_TRUSTED, cc_bytes_of_text(answer), CC_NEVER, err);
}

static void store_endpoint(const struct sockaddr_in *address, uint8_t *out) {
    cc_store_be(out, 4, ntohl(address->sin_addr.s_addr));
    cc_store_be(out + 4, 2, ntohs(address->sin_port));
}

static bool forward_query(int resolver, int stream, cc_error *err) {
    uint8_t datagram[CC_EGRESS_ENDPOINT_SIZE + CC_EGRESS_DATAGRAM_MAX];
    struct sockaddr_in asker = {0};
    socklen_t size = sizeof asker;
    ssize_t len = recvfrom(resolver, datagram + CC_EGRESS_ENDPOINT_SIZE, CC_EGRESS_DATAGRAM_MAX, 0,
                           (struct sockaddr *)&asker, &size);
    store_endpoint(&asker, datagram);
    return len <= 0 || cc_frame_write(stream, CC_EGRESS_DATAGRAM,
                                      (cc_bytes){datagram, CC_EGRESS_ENDPOINT_SIZE + (size_t)len},
                                      CC_NEVER, err);
}

static bool forward_answer(int resolver, int stream, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame frame;
    struct sockaddr_in asker = {.sin_family = AF_INET};
    if (!cc_frame_read(stream, CC_EGRESS_ENDPOINT_SIZE + CC_EGRESS_DATAGRAM_MAX, CC_NEVER, &storage,
                       &frame, err) ||
        !cc_read_copy(&frame.payload, "address", 4, &asker.sin_addr, err) ||
        !cc_read_copy(&frame.payload, "port", 2, &asker.sin_port, err)) {
        return false;
    }
    (void)sendto(resolver, frame.payload.data, frame.payload.len, 0, (struct sockaddr *)&asker,
                 sizeof asker);
    return true;
}

/* Queries are read only while the stream has room, so the kernel drops a flood. */
static bool serve_resolver(const cc_network *network, int stream, cc_error *err) {
    for (;;) {
        struct pollfd room = {stream, POLLOUT, 0};
        bool has_room = poll(&room, 1, 0) == 1;
        struct pollfd polled[] = {{stream, has_room ? POLLIN : POLLIN | POLLOUT, 0},
                                  {has_room ? network->resolver : -1, POLLIN, 0}};
        (void)poll(polled, CC_COUNT(polled), -1);
        if (((polled[0].revents & ~POLLOUT) != 0 &&
             !forward_answer(network->resolver, stream, err)) ||
            (polled[1].revents != 0 && !forward_query(network->resolver, stream, err))) {
            return false;
        }
    }
}

/* Returns -1 if the stream ends first. */
static int await_connection(const cc_network *network, int stream) {
    for (bool failed = false;;) {
        bool waits = failed || network->connections >= CC_EGRESS_MAX_CONNECTIONS;
        struct pollfd polled[] = {{stream, POLLIN, 0}, {waits ? -1 : network->listener, POLLIN, 0}};
        (void)poll(polled, CC_COUNT(polled), waits ? RETRY_MS : -1);
        if (polled[0].revents != 0) {
            return -1;
        }
        int fd = waits ? -1 : accept4(network->listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0) {
            return fd;
        }
        failed = !waits && errno != EAGAIN;
    }
}

static bool serve_connection(cc_network *network, int stream, cc_error *err) {
    CC_AUTO_CLOSE int fd = await_connection(network, stream);
    struct sockaddr_in dialled = {0};
    socklen_t size = sizeof dialled;
    int on = 1;
    if (fd < 0 || getsockname(fd, (struct sockaddr *)&dialled, &size) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) {
        return CC_FAIL_ERRNO(err, "no connection");
    }
    uint8_t endpoint[CC_EGRESS_ENDPOINT_SIZE];
    store_endpoint(&dialled, endpoint);
    network->connections++;
    bool announced =
        cc_frame_write(stream, CC_EGRESS_CONNECTION, CC_BYTES_OF(endpoint), CC_NEVER, err);
    if (announced) {
        cc_relay(fd, stream);
    }
    network->connections--;
    return announced;
}

/* Failures are not logged: the workload could fill the log, and the broker sees the stream end. */
void cc_network_serve(cc_network *network, int stream) {
    cc_error err;
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame first;
    if (!cc_frame_read(stream, CC_EGRESS_ROOTS_MAX, CC_NEVER, &storage, &first, &err)) {
        return;
    }
    switch (first.type) {
    case CC_EGRESS_TRUST:
        (void)serve_trust(stream, first.payload, &err);
        break;
    case CC_EGRESS_RESOLVE:
        (void)serve_resolver(network, stream, &err);
        break;
    case CC_EGRESS_ACCEPT:
        (void)serve_connection(network, stream, &err);
        break;
    default:
        break;
    }
}
