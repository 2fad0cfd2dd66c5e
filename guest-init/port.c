#include "guest-init/port.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "common/channel/protocol.h"
#include "common/io.h"

#define OPEN_TIMEOUT_MS 30000
#define LINGER_MS 10000
#define VIRTIO_DEVICES_MAX 8

/* The node is /dev/vportDp1, where D counts virtio devices of every kind. */
static int open_first_port(void) {
    int fd = -1;
    for (int device = 0; fd < 0 && device < VIRTIO_DEVICES_MAX; device++) {
        char path[32];
        (void)snprintf(path, sizeof path, "/dev/vport%dp1", device);
        fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    }
    return fd;
}

bool cc_port_open(int *out, cc_error *err) {
    CC_AUTO_CLOSE int fd = -1;
    for (cc_deadline end = cc_deadline_in(OPEN_TIMEOUT_MS); cc_deadline_left_ms(end) > 0;) {
        fd = fd >= 0 ? fd : open_first_port();
        /* Until the host's side is attached, the port reports a hang-up and reads as ended. */
        struct pollfd state = {.fd = fd, .events = POLLOUT};
        if (poll(&state, 1, 0) == 1 && (state.revents & POLLHUP) == 0) {
            *out = CC_MOVE_FD(fd);
            return true;
        }
        (void)poll(NULL, 0, 1);
    }
    return CC_FAIL(err, CC_ERR_TIMEOUT, "no virtio-serial port");
}

void cc_port_report_failure(int port, const cc_error *cause) {
    (void)dprintf(port, CC_PLAIN_FAILURE_PREFIX "%s\n", cause->message);
}

void cc_port_linger(int port) {
    struct pollfd state = {.fd = port};
    (void)poll(&state, 1, LINGER_MS);
}
