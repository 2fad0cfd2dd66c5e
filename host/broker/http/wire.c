#include "host/broker/http/wire.h"

#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/io.h"
#include "common/openssl.h"

#define FIRST_READ ((size_t)4 << 10) /* Reads grow with the traffic, so an idle wire is small. */
#define READ_MAX ((size_t)128 << 10)

void cc_wire_drop(cc_wire *wire) {
    SSL_free(CC_MOVE(wire->tls));
    cc_close(&wire->fd);
    cc_buffer_drop(&wire->received);
    *wire = (cc_wire){.fd = -1};
}

static bool tls_would_block(SSL *tls, int status, short *wait, cc_error *err) {
    int cause = SSL_get_error(tls, status);
    if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE) {
        return CC_FAIL_OPENSSL(err, CC_ERR_UNAVAILABLE, "the TLS connection failed");
    }
    *wait = cause == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    return true;
}

static bool socket_would_block(short events, short *wait, cc_error *err) {
    if (errno != EAGAIN && errno != EINTR) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the connection was lost");
    }
    *wait = events;
    return true;
}

bool cc_wire_start_tls(cc_wire *wire, SSL *tls, cc_deadline deadline, cc_error *err) {
    wire->tls = tls;
    if (cc_wire_pending(wire).len > 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "plain text came before the TLS handshake");
    }
    if (tls == NULL || SSL_set_fd(tls, wire->fd) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot start TLS");
    }
    (void)SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    if (!cc_io_set_nonblocking(wire->fd, err)) {
        return false;
    }
    for (;;) {
        ERR_clear_error();
        int status = SSL_do_handshake(tls);
        short wait = 0;
        if (status == 1) {
            return true;
        }
        if (!tls_would_block(tls, status, &wait, err) ||
            !cc_io_wait(wire->fd, wait, deadline, err)) {
            return false;
        }
    }
}

cc_bytes cc_wire_pending(const cc_wire *wire) {
    const cc_buffer *in = &wire->received;
    return in->data == NULL ? (cc_bytes){0}
                            : (cc_bytes){in->data + wire->consumed, in->len - wire->consumed};
}

void cc_wire_consume(cc_wire *wire, size_t len) {
    wire->consumed += len;
}

static bool read_tls(cc_wire *wire, uint8_t *room, size_t len, size_t *got, short *wait,
                     cc_error *err) {
    ERR_clear_error();
    if (SSL_read_ex(wire->tls, room, len, got) == 1) {
        return true;
    }
    wire->cut = ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING;
    wire->ended = wire->cut || SSL_get_error(wire->tls, 0) == SSL_ERROR_ZERO_RETURN;
    return wire->ended || tls_would_block(wire->tls, 0, wait, err);
}

static bool read_socket(cc_wire *wire, uint8_t *room, size_t len, size_t *got, short *wait,
                        cc_error *err) {
    ssize_t count = recv(wire->fd, room, len, MSG_DONTWAIT);
    *got = count > 0 ? (size_t)count : 0;
    wire->ended = count == 0;
    return count >= 0 || socket_would_block(POLLIN, wait, err);
}

bool cc_wire_try_fill(cc_wire *wire, short *wait, cc_error *err) {
    cc_buffer *in = &wire->received;
    size_t len = 2 * in->len < FIRST_READ ? FIRST_READ : 2 * in->len;
    len = len < READ_MAX ? len : READ_MAX;
    *wait = 0;
    if (wire->ended) {
        return true;
    }
    cc_buffer_consume(in, wire->consumed);
    wire->consumed = 0;
    if (!cc_buffer_reserve(in, len, err)) {
        return false;
    }
    len = in->capacity - in->len - 1 < READ_MAX ? in->capacity - in->len - 1 : READ_MAX;
    size_t got = 0;
    bool read = wire->tls != NULL ? read_tls(wire, in->data + in->len, len, &got, wait, err)
                                  : read_socket(wire, in->data + in->len, len, &got, wait, err);
    cc_buffer_set_len(in, in->len + got);
    return read;
}

bool cc_wire_try_write(cc_wire *wire, cc_bytes *bytes, short *wait, cc_error *err) {
    size_t sent = 0;
    *wait = 0;
    if (wire->tls != NULL) {
        ERR_clear_error();
        if (SSL_write_ex(wire->tls, bytes->data, bytes->len, &sent) != 1) {
            return tls_would_block(wire->tls, 0, wait, err);
        }
    } else {
        ssize_t count = send(wire->fd, bytes->data, bytes->len, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0) {
            return socket_would_block(POLLOUT, wait, err);
        }
        sent = (size_t)count;
    }
    return cc_read_skip(bytes, "the bytes sent", sent, err);
}

bool cc_wire_fill(cc_wire *wire, cc_deadline deadline, cc_error *err) {
    short wait = 0;
    do {
        if (!cc_wire_try_fill(wire, &wait, err)) {
            return false;
        }
    } while (wait != 0 && cc_io_wait(wire->fd, wait, deadline, err));
    return wait == 0;
}

bool cc_wire_write(cc_wire *wire, cc_bytes bytes, cc_deadline deadline, cc_error *err) {
    while (bytes.len > 0) {
        short wait = 0;
        if (!cc_wire_try_write(wire, &bytes, &wait, err) ||
            (wait != 0 && !cc_io_wait(wire->fd, wait, deadline, err))) {
            return false;
        }
    }
    return true;
}

void cc_wire_finish(cc_wire *wire) {
    if (wire->tls != NULL && !wire->cut && SSL_is_init_finished(wire->tls)) {
        cc_error ignored;
        cc_deadline deadline = cc_deadline_in(5000);
        short wait = 0;
        ERR_clear_error();
        while (SSL_shutdown(wire->tls) < 0 && tls_would_block(wire->tls, -1, &wait, &ignored) &&
               wait == POLLOUT && cc_io_wait(wire->fd, wait, deadline, &ignored)) {
        }
    }
    (void)shutdown(wire->fd, SHUT_WR);
}

void cc_wire_linger(cc_wire *wire, cc_deadline deadline) {
    cc_error ignored;
    cc_wire_finish(wire);
    while (!wire->ended && cc_deadline_left_ms(deadline) != 0 &&
           cc_wire_fill(wire, deadline, &ignored)) {
        cc_wire_consume(wire, cc_wire_pending(wire).len);
    }
}
