/* A sandbox's row in the database. Its request and tokens are sealed. */
#ifndef CC_BROKER_SANDBOX_RECORD_H
#define CC_BROKER_SANDBOX_RECORD_H

#include "host/broker/sandbox/internal.h"

CC_MUST_USE bool cc_record_insert(const cc_sandbox *sandbox, cc_error *err);

/* Each is durable. The first two fail for a sandbox whose end is recorded. */
CC_MUST_USE bool cc_record_running(const cc_sandbox *sandbox, const cc_guest *guest,
                                   int64_t running_ms, int64_t end_ms, json_t *notes,
                                   cc_error *err);
CC_MUST_USE bool cc_record_paused(const cc_sandbox *sandbox, cc_error *err);
CC_MUST_USE bool cc_record_timeout(const cc_sandbox *sandbox, int64_t end_ms, cc_error *err);
CC_MUST_USE bool cc_record_ending(const cc_sandbox *sandbox, const char *cause, cc_error *err);

/* Leaves only its owner and the cause of its end, for a day. */
CC_MUST_USE bool cc_record_ended(const cc_sandbox *sandbox, cc_error *err);

/* *row is NULL, or has "tenant", "creator" and "cause". */
CC_MUST_USE bool cc_record_find_ended(const cc_broker *broker, const char *id, json_t **row,
                                      cc_error *err);

/* The rows of all that have not ended; and the sandbox of one, without its state or guest. */
CC_MUST_USE bool cc_record_list(const cc_broker *broker, json_t **rows, cc_error *err);
CC_MUST_USE bool cc_record_load(const cc_broker *broker, const json_t *row, cc_sandbox **out,
                                cc_error *err);

#endif
