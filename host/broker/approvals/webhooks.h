/* A tenant's webhooks, and the queue of what they are yet to be told. Private to this folder. */
#ifndef CC_BROKER_APPROVALS_WEBHOOKS_H
#define CC_BROKER_APPROVALS_WEBHOOKS_H

#include "host/broker/state/state.h"

#define CC_WEBHOOK_ID_SIZE 17
#define CC_WEBHOOK_SECRET_PREFIX "whsec_"

/* Call these two in a transaction. *out is the description; from the first, also with the `secret`.
 * With `private`, the URL may be plain HTTP, and lead to an address that is not public. */
CC_MUST_USE bool cc_webhook_add(const cc_state *state, const char *tenant, const char *url,
                                bool private, json_t **out, cc_error *err);
CC_MUST_USE bool cc_webhook_remove(cc_database *database, const char *tenant, const char *id,
                                   json_t **out, cc_error *err);

CC_MUST_USE bool cc_webhooks_list(cc_database *database, const char *tenant, json_t **out,
                                  cc_error *err);

/* *out has `host`, `port`, `tls`, `authority`, `target`, `private` and `secret`. */
CC_MUST_USE bool cc_webhook_open(const cc_state *state, const char *id, json_t **out,
                                 cc_error *err);

/* In the transaction that changed an approval: queues its description for its tenant's webhooks. */
CC_MUST_USE bool cc_webhooks_post(cc_database *database, const json_t *approval, cc_error *err);

#endif
