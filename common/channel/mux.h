/* Streams inside the attested TLS connection, as HTTP/2 frames through nghttp2.
 *
 * Each stream is joined to a descriptor at both ends, and its bytes flow only as fast as the far
 * descriptor takes them, so a stalled stream holds one window and delays no other. The end of
 * input is passed on as a half-close. The broker opens streams; closing its descriptor cancels
 * one, unless the guest has ended its half: then all that was written is still sent.
 * A multiplexer belongs to one thread. */
#ifndef CC_COMMON_CHANNEL_MUX_H
#define CC_COMMON_CHANNEL_MUX_H

#include "common/channel/tls.h"

#define CC_MUX_MAX_STREAMS 512
#define CC_MUX_WINDOW (512 << 10)

typedef struct cc_mux cc_mux;

/* Returns the descriptor to join a new stream to, or -1 to refuse it. */
typedef int cc_mux_accept(void *context, cc_service service);

/* `accept` is NULL at the broker's end. `tls` is borrowed. */
CC_MUST_USE bool cc_mux_new(SSL *tls, cc_mux_accept *accept, void *context, cc_mux **out,
                            cc_error *err);

/* Closes every stream's descriptor. */
void cc_mux_free(cc_mux *mux);
CC_DEFINE_DROP(cc_mux, cc_mux_free)

/* Takes `fd`, also on failure. `tag` is the caller's name for the stream, for parking it. */
CC_MUST_USE bool cc_mux_open(cc_mux *mux, cc_service service, int fd, uint64_t tag, cc_error *err);

/* Closes the descriptors of these streams and keeps the streams, unless one has bytes on their way.
 * When one of them gets bytes or ends, the multiplexer is roused, until they are all unparked. */
bool cc_mux_park(cc_mux *mux, const uint64_t *tags, size_t count);
bool cc_mux_is_roused(const cc_mux *mux);

/* Takes `fd`, which is non-blocking. */
void cc_mux_unpark(cc_mux *mux, uint64_t tag, uint64_t new_tag, int fd);

/* Moves bytes until `wake_fd` is readable, or it is roused. CC_ERR_TIMEOUT leaves the connection
 * whole; any other failure is the end of it. */
CC_MUST_USE bool cc_mux_run(cc_mux *mux, int wake_fd, cc_deadline deadline, cc_error *err);

#endif
