#include "common/channel/resync.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/io.h"
#include "common/openssl.h"

#define MARKER "cc-sandbox again"
#define MARKER_SIZE (sizeof MARKER - 1)
#define CALL_SIZE (MARKER_SIZE + 16) /* The marker, and a token that tells this call's answer. */
#define PADDING_SIZE 32768           /* Ends the longest TLS record, and spoils the next. */
#define PIECE_SIZE 4096

/* Reads up to the end of `wanted`, and not a byte more: the handshake follows at once. */
static bool skip_past(int socket, const uint8_t wanted[CALL_SIZE], cc_deadline deadline,
                      cc_error *err) {
    uint8_t window[CALL_SIZE + PIECE_SIZE] = {0}; /* The last bytes read, then the next ones. */
    while (memcmp(window, wanted, CALL_SIZE) != 0) {
        if (cc_deadline_left_ms(deadline) == 0) {
            return CC_FAIL(err, CC_ERR_TIMEOUT, "timed out");
        }
        if (!cc_io_wait(socket, POLLIN, deadline, err)) {
            return false;
        }
        ssize_t seen = recv(socket, window + CALL_SIZE, PIECE_SIZE, MSG_PEEK | MSG_DONTWAIT);
        if (seen <= 0) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the other end closed the connection");
        }
        const uint8_t *found = memmem(window, CALL_SIZE + (size_t)seen, wanted, CALL_SIZE);
        size_t len = found == NULL ? (size_t)seen : (size_t)(found - window);
        if (!cc_io_read_exact(socket, window + CALL_SIZE, len, deadline, err)) {
            return false;
        }
        memmove(window, window + len, CALL_SIZE);
    }
    return true;
}

bool cc_resync_call(int socket, cc_deadline deadline, cc_error *err) {
    uint8_t call[CALL_SIZE] = MARKER;
    CC_AUTO(cc_buffer) bytes = {0};
    return cc_random(call + MARKER_SIZE, CALL_SIZE - MARKER_SIZE, err) &&
           cc_buffer_append_zeros(&bytes, PADDING_SIZE, err) &&
           cc_buffer_append(&bytes, CC_BYTES_OF(call), err) &&
           cc_io_write_all(socket, cc_buffer_bytes(&bytes), deadline, err) &&
           skip_past(socket, call, deadline, err);
}

bool cc_resync_answer(int port, cc_error *err) {
    /* A port cannot be peeked at. Reading past a call loses only the padding of a later one. */
    uint8_t window[CALL_SIZE + PIECE_SIZE] = {0};
    for (size_t got = 0;; memmove(window, window + got, CALL_SIZE)) {
        if (!cc_io_read_some(port, window + CALL_SIZE, PIECE_SIZE, CC_NEVER, &got, err)) {
            return false;
        }
        if (got == 0) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the host closed the port");
        }
        const uint8_t *call = memmem(window, got + MARKER_SIZE, MARKER, MARKER_SIZE);
        if (call != NULL) {
            return cc_io_write_all(port, (cc_bytes){call, CALL_SIZE}, CC_NEVER, err);
        }
    }
}
