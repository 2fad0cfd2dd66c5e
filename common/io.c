#include "common/io.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#define READ_STEP ((size_t)16384)

bool cc_io_wait(int fd, short events, cc_deadline deadline, cc_error *err) {
    for (;;) {
        struct pollfd entry = {.fd = fd, .events = events};
        int ready = poll(&entry, 1, cc_deadline_left_ms(deadline));
        if (ready > 0) {
            return true;
        }
        if (ready < 0 && errno != EINTR) {
            return CC_FAIL_ERRNO(err, "cannot wait for a descriptor");
        }
        if (cc_deadline_left_ms(deadline) == 0) {
            return CC_FAIL(err, CC_ERR_TIMEOUT, "timed out");
        }
    }
}

bool cc_io_read_some(int fd, void *data, size_t len, cc_deadline deadline, size_t *got,
                     cc_error *err) {
    while (cc_io_wait(fd, POLLIN, deadline, err)) {
        ssize_t count = read(fd, data, len);
        if (count >= 0 || errno == ECONNRESET) {
            *got = count > 0 ? (size_t)count : 0;
            return true;
        }
        if (errno != EINTR && errno != EAGAIN) {
            return CC_FAIL_ERRNO(err, "cannot read");
        }
    }
    return false;
}

bool cc_io_read_exact(int fd, void *data, size_t len, cc_deadline deadline, cc_error *err) {
    for (size_t done = 0, got = 0; done < len; done += got) {
        if (!cc_io_read_some(fd, (uint8_t *)data + done, len - done, deadline, &got, err)) {
            return false;
        }
        if (got == 0) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the other end closed the connection");
        }
    }
    return true;
}

ssize_t cc_io_try_write(int fd, cc_bytes bytes) {
    ssize_t count = send(fd, bytes.data, bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    return count < 0 && errno == ENOTSOCK ? write(fd, bytes.data, bytes.len) : count;
}

bool cc_io_write_all(int fd, cc_bytes bytes, cc_deadline deadline, cc_error *err) {
    while (bytes.len > 0) {
        ssize_t count = cc_io_try_write(fd, bytes);
        if (count >= 0) {
            bytes = (cc_bytes){bytes.data + count, bytes.len - (size_t)count};
        } else if (errno == EPIPE || errno == ECONNRESET) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the other end closed the connection");
        } else if (errno != EINTR && errno != EAGAIN) {
            return CC_FAIL_ERRNO(err, "cannot write");
        } else if (!cc_io_wait(fd, POLLOUT, deadline, err)) {
            return false;
        }
    }
    return true;
}

bool cc_io_read_all(int fd, size_t max, cc_deadline deadline, cc_buffer *out, cc_error *err) {
    size_t start = out->len;
    for (size_t got = 1; got > 0;) {
        if (out->len - start > max) {
            return CC_FAIL(err, CC_ERR_LIMIT, "larger than the limit of %zu bytes", max);
        }
        if (out->capacity - out->len <= 1 && !cc_buffer_reserve(out, READ_STEP, err)) {
            return false;
        }
        size_t room = out->capacity - out->len - 1;
        if (!cc_io_read_some(fd, out->data + out->len, room, deadline, &got, err)) {
            return false;
        }
        cc_buffer_set_len(out, out->len + got);
    }
    return true;
}

bool cc_io_set_nonblocking(int fd, cc_error *err) {
    int flags = fcntl(fd, F_GETFL);
    return (flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0) ||
           CC_FAIL_ERRNO(err, "cannot make a descriptor non-blocking");
}
