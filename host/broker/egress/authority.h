/* The CA that a sandbox and its forks trust, and no others. Its key is sealed in the database and
 * never leaves the broker. Any thread may use it. */
#ifndef CC_BROKER_EGRESS_AUTHORITY_H
#define CC_BROKER_EGRESS_AUTHORITY_H

#include <openssl/ssl.h>

#include "host/broker/state/state.h"

/* `CC_AUTO(cc_authority) authority = {0};` also owns a failed one. */
typedef struct {
    EVP_PKEY *key;
    X509 *certificate;
    cc_buffer pem;        /* Of the certificate. */
    EVP_PKEY *server_key; /* For every certificate that this copy issues. */
} cc_authority;

/* Loads it, or makes it for a new sandbox. */
CC_MUST_USE bool cc_authority_open(cc_authority *authority, const cc_state *state,
                                   const char *sandbox, cc_error *err);
void cc_authority_drop(cc_authority *authority);

/* Gives `tls` a new certificate for a normalised name or address. */
CC_MUST_USE bool cc_authority_certify(const cc_authority *authority, const char *host, SSL *tls,
                                      cc_error *err);

CC_MUST_USE bool cc_authority_inherit(const cc_state *state, const char *source, const char *child,
                                      cc_error *err);
CC_MUST_USE bool cc_authority_forget(const cc_state *state, const char *sandbox, cc_error *err);

#endif
