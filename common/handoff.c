#include "common/handoff.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/io.h"

typedef struct {
    uint8_t tag;
    struct iovec data;
    _Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(int))];
    struct msghdr header;
} envelope;

static void envelope_init(envelope *self, uint8_t tag) {
    *self = (envelope){.tag = tag, .data = {&self->tag, sizeof self->tag}};
    self->header = (struct msghdr){.msg_iov = &self->data,
                                   .msg_iovlen = 1,
                                   .msg_control = self->control,
                                   .msg_controllen = CMSG_LEN(sizeof(int))};
}

bool cc_handoff_send(int socket, uint8_t tag, int fd, cc_deadline deadline, cc_error *err) {
    envelope message;
    envelope_init(&message, tag);
    struct cmsghdr rights = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(message.control, &rights, sizeof rights);
    memcpy(message.control + CMSG_LEN(0), &fd, sizeof fd);
    while (sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        if (errno == EPIPE || errno == ECONNRESET) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the other end closed the connection");
        }
        if (errno != EAGAIN && errno != EINTR) {
            return CC_FAIL_ERRNO(err, "cannot hand over a descriptor");
        }
        if (!cc_io_wait(socket, POLLOUT, deadline, err)) {
            return false;
        }
    }
    return true;
}

bool cc_handoff_receive(int socket, uint8_t *tag, int *fd, cc_error *err) {
    envelope message;
    envelope_init(&message, 0);
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC)) <= 0) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the other end closed the connection");
    }
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    if (rights == NULL || rights->cmsg_type != SCM_RIGHTS ||
        rights->cmsg_len != CMSG_LEN(sizeof *fd)) {
        return CC_FAIL(err, CC_ERR_LIMIT, "too many open descriptors");
    }
    memcpy(fd, message.control + CMSG_LEN(0), sizeof *fd);
    *tag = message.tag;
    return true;
}

bool cc_socket_pair(int type, int *first, int *second, cc_error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) {
        return CC_FAIL_ERRNO(err, "cannot create a socket pair");
    }
    *first = ends[0];
    *second = ends[1];
    return true;
}
