/* The two ends of a guest's TLS connection, in one process. */
#ifndef CC_TESTS_COMMON_ENDS_H
#define CC_TESTS_COMMON_ENDS_H

#include "common/channel/tls.h"
#include "tests/unit/unit.h"

typedef struct {
    SSL_CTX *context;
    int fd;
    SSL *tls;
    bool started;
    cc_error err;
} end;

void end_drop(end *self);

/* Gives each a context, the broker's under a new CA. */
void make_ends(end *broker, end *guest, cc_public_key *ca_key);
void connect_ends(end *broker, end *guest);

#endif
