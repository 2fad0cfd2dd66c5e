/* What a client's first bytes say: its protocol and, for TLS, the server's name. No I/O. */
#ifndef CC_BROKER_EGRESS_OPENING_H
#define CC_BROKER_EGRESS_OPENING_H

#include <openssl/ssl.h>

#include "host/broker/policy/names.h"

#define CC_HELLO_MAX ((size_t)16 << 10)

typedef enum {
    CC_SPEAKS_UNKNOWN, /* Too few bytes to tell. */
    CC_SPEAKS_TLS,
    CC_SPEAKS_HTTP,
    CC_SPEAKS_OTHER,
} cc_speaks;

cc_speaks cc_speaks_judge(cc_bytes start);

/* A context for facing workloads. It offers HTTP/1.1 alone, and no resumption. */
CC_MUST_USE bool cc_hello_context(SSL_CTX **out, cc_error *err);

/* A server's handshake, which OpenSSL suspends at the ClientHello. Give `tls` a certificate and a
 * socket to go on with it. `CC_AUTO(cc_hello) hello = {0};` It must not move. */
typedef struct {
    SSL *tls;
    size_t len; /* Of what it has taken. */
    bool whole;
    char name[CC_HOST_SIZE]; /* Normalised, or "" if it names no server. */
} cc_hello;

void cc_hello_drop(cc_hello *hello);

/* `start` is all that the client has sent; call again with more until `whole` is set. */
CC_MUST_USE bool cc_hello_read(cc_hello *hello, SSL_CTX *context, cc_bytes start, cc_error *err);

#endif
