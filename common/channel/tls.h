/* TLS 1.3 between a guest (the client) and a broker, without resumption or early data.
 * The handshake proves only that each end holds its key. Whether to trust that key is decided
 * afterwards, from hardware evidence. A process that uses this ignores SIGPIPE. */
#ifndef CC_COMMON_CHANNEL_TLS_H
#define CC_COMMON_CHANNEL_TLS_H

#include <openssl/ssl.h>

#include "common/channel/binding.h"
#include "common/frame.h"

CC_DEFINE_DROP(SSL, SSL_free)
CC_DEFINE_DROP(SSL_CTX, SSL_CTX_free)

/* A guest's context has a new key. A broker's has a new key that `ca` certifies. */
CC_MUST_USE bool cc_tls_guest_context(SSL_CTX **out, cc_error *err);
CC_MUST_USE bool cc_tls_broker_context(EVP_PKEY *ca, SSL_CTX **out, cc_error *err);

/* Shakes hands on `fd`, which becomes non-blocking and stays the caller's to close. */
CC_MUST_USE bool cc_tls_start(SSL_CTX *context, int fd, cc_deadline deadline, SSL **out,
                              cc_error *err);

/* For a guest: the key of the CA that certified the broker's key. */
CC_MUST_USE bool cc_tls_broker_ca(SSL *tls, cc_public_key *out, cc_error *err);

/* The guest's key, at either end. */
CC_MUST_USE bool cc_tls_guest_key(SSL *tls, cc_public_key *out, cc_error *err);

/* The same at both ends of one connection, and of no other. */
CC_MUST_USE bool cc_tls_exporter(SSL *tls, uint8_t out[CC_EXPORTER_SIZE], cc_error *err);

/* The REPORT_DATA that answers `challenge` on this connection, at either end. */
CC_MUST_USE bool cc_tls_report_data(SSL *tls, const cc_challenge *challenge,
                                    uint8_t out[CC_BINDING_CONNECTION_SIZE], cc_error *err);

/* Sorts a failed call's `status`: true with the poll() events to wait for, or a real failure. */
CC_MUST_USE bool cc_tls_would_block(SSL *tls, int status, short *events, cc_error *err);

/* One frame of the opening, of at most CC_OPENING_MAX bytes. */
CC_MUST_USE bool cc_tls_send(SSL *tls, cc_opening_type type, cc_bytes payload, cc_deadline deadline,
                             cc_error *err);
CC_MUST_USE bool cc_tls_receive(SSL *tls, cc_deadline deadline, cc_buffer *storage, cc_frame *out,
                                cc_error *err);

#endif
