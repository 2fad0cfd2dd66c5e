/* Writing a sandbox's receipt from the database alone, so any broker can, at any time. */
#ifndef CC_BROKER_RECEIPTS_ISSUE_H
#define CC_BROKER_RECEIPTS_ISSUE_H

#include "host/broker/access/caller.h"
#include "host/broker/state/state.h"

/* Takes the next piece of the file. */
typedef bool cc_receipt_sink(void *context, cc_bytes piece, cc_error *err);

/* A sandbox that the caller may not use is CC_ERR_NOT_FOUND. After a failure, what the sink got has
 * no signature. */
CC_MUST_USE bool cc_receipt_issue(const cc_state *state, const cc_caller *caller,
                                  const char *sandbox, cc_receipt_sink *sink, void *context,
                                  cc_error *err);

#endif
