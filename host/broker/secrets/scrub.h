/* Finding a secret's values in text. */
#ifndef CC_BROKER_SECRETS_SCRUB_H
#define CC_BROKER_SECRETS_SCRUB_H

#include "host/broker/secrets/stored.h"

#define CC_SCRUB_MAX 8192

/* Adds to the object `known` each value of a secret as a key, with the secret's name: all kept
 * versions, and the leases of `grant`, which may be NULL. */
CC_MUST_USE bool cc_scrub_learn(json_t *known, const cc_stored *record, const json_t *grant,
                                cc_error *err);

/* Appends the first CC_SCRUB_MAX bytes of `text`, with "[secret NAME]" in place of each run of
 * known values, overlapping ones too.
 */
CC_MUST_USE bool cc_scrub(json_t *known, const char *text, cc_buffer *out, bool *redacted,
                          cc_error *err);

#endif
