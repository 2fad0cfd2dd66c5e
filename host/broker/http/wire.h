/* A buffered connection: a stream socket, with or without TLS. It belongs to one thread, in a
 * process that ignores SIGPIPE. A peer that went away is CC_ERR_UNAVAILABLE. */
#ifndef CC_BROKER_HTTP_WIRE_H
#define CC_BROKER_HTTP_WIRE_H

#include <openssl/ssl.h>

#include "common/buffer.h"
#include "common/clock.h"

/* `CC_AUTO(cc_wire) wire = {.fd = fd};` owns the socket, and TLS once it is started. */
typedef struct {
    int fd;
    SSL *tls;
    bool ended; /* The peer will send no more. */
    bool cut;   /* It ended TLS without close_notify, so the end proves nothing. */
    cc_buffer received;
    size_t consumed;
} cc_wire;

/* Closes abruptly. For an orderly end, call cc_wire_finish() first. */
void cc_wire_drop(cc_wire *wire);

/* Takes `tls` (NULL is a failed allocation), on which SSL_set_accept_state() or
 * SSL_set_connect_state() was called, and shakes hands. Nothing may be pending. */
CC_MUST_USE bool cc_wire_start_tls(cc_wire *wire, SSL *tls, cc_deadline deadline, cc_error *err);

/* What was received and not yet consumed. The view lasts until the next fill. */
cc_bytes cc_wire_pending(const cc_wire *wire);
void cc_wire_consume(cc_wire *wire, size_t len);

/* Waits until more is pending, or until `ended` is set. */
CC_MUST_USE bool cc_wire_fill(cc_wire *wire, cc_deadline deadline, cc_error *err);

CC_MUST_USE bool cc_wire_write(cc_wire *wire, cc_bytes bytes, cc_deadline deadline, cc_error *err);

/* One attempt that never blocks. *wait is 0 after progress, or else the poll() events to wait for.
 * A write consumes from `bytes`, and must be repeated with the rest of them. */
CC_MUST_USE bool cc_wire_try_fill(cc_wire *wire, short *wait, cc_error *err);
CC_MUST_USE bool cc_wire_try_write(cc_wire *wire, cc_bytes *bytes, short *wait, cc_error *err);

/* Tells the peer that nothing more will be written. */
void cc_wire_finish(cc_wire *wire);

/* Finishes, then discards input until the peer closes or the deadline passes. Closing with input
 * unread would reset the connection, and could destroy a reply that the peer has not yet read. */
void cc_wire_linger(cc_wire *wire, cc_deadline deadline);

#endif
