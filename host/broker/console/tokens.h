/* The console's one-time links and sessions. The database has only their digests. */
#ifndef CC_BROKER_CONSOLE_TOKENS_H
#define CC_BROKER_CONSOLE_TOKENS_H

#include "host/broker/access/caller.h"
#include "host/broker/state/database.h"

#define CC_TOKENS_MAX 32 /* Of a kind, for one key. One more ends the oldest. */

typedef enum {
    CC_TOKEN_LINK,
    CC_TOKEN_SESSION,
} cc_token_kind;

/* Appends a token for a person, good at `host` alone, for `life_ms` and while their key is. */
CC_MUST_USE bool cc_token_make(cc_database *database, cc_token_kind kind, const char *host,
                               const cc_caller *person, int64_t life_ms, cc_buffer *out,
                               cc_error *err);

/* Whose it is: always an approver, and never the local user. A link is used up by this. One that is
 * unknown or has ended is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_token_check(cc_database *database, cc_token_kind kind, const char *host,
                                const char *token, cc_caller *out, cc_error *err);

CC_MUST_USE bool cc_token_end(cc_database *database, const char *token, cc_error *err);
CC_MUST_USE bool cc_tokens_end_at(cc_database *database, const char *host, cc_error *err);

#endif
