/* Keys and secret values at rest in a process: locked in memory where possible, wiped on free. */
#ifndef CC_COMMON_SECRET_H
#define CC_COMMON_SECRET_H

#include "common/bytes.h"
#include "common/cleanup.h"

typedef struct cc_secret cc_secret;

/* For main() of a program that holds secrets, before it starts threads or uses JSON: no core
 * dumps or ptrace, a locked heap for cc_secret, and JSON that is wiped when freed. */
CC_MUST_USE bool cc_secret_protect_process(cc_error *err);

/* `len` zero bytes, to be filled through cc_secret_data(). */
CC_MUST_USE bool cc_secret_new(size_t len, cc_secret **out, cc_error *err);
void cc_secret_free(cc_secret *secret);
CC_DEFINE_DROP(cc_secret, cc_secret_free)

uint8_t *cc_secret_data(cc_secret *secret);
cc_bytes cc_secret_bytes(const cc_secret *secret);

#endif
