/* Secrets as the API shows them: never with a value. */
#ifndef CC_BROKER_SECRETS_DESCRIBE_H
#define CC_BROKER_SECRETS_DESCRIBE_H

#include "host/broker/secrets/store.h"

CC_MUST_USE bool cc_store_describe(const cc_store *store, const cc_stored *record, json_t **out,
                                   cc_error *err);

/* Up to `limit` of those that the viewer may see, by name. `after` is "" or an earlier `next`,
 * which is left empty on the last page. */
CC_MUST_USE bool cc_store_list(const cc_store *store, const char *after, size_t limit, json_t **out,
                               cc_buffer *next, cc_error *err);

#endif
