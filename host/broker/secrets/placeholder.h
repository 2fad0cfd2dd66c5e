/* What a guest holds in place of a value. */
#ifndef CC_BROKER_SECRETS_PLACEHOLDER_H
#define CC_BROKER_SECRETS_PLACEHOLDER_H

#include "host/broker/secrets/stored.h"

/* A new string with 128 random bits. Some clients choose how to send a key by its first letters, so
 * it starts as that service's keys do. Nothing else of the value shows in it. */
CC_MUST_USE bool cc_placeholder_new(const cc_stored *record, json_t **out, cc_error *err);

#endif
