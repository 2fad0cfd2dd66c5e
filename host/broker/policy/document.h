/* Policy documents as people write them, checked and brought into the one form that is stored.
 * In that form each rule for the network is an object with `host`, and perhaps `ports`, `methods`,
 * `paths`, `addresses` and `approval`. A missing list, and the port "*", stand for any. Pure
 * functions. */
#ifndef CC_BROKER_POLICY_DOCUMENT_H
#define CC_BROKER_POLICY_DOCUMENT_H

#include "host/broker/policy/lists.h"
#include "host/broker/policy/policy.h"

#define CC_POLICY_VERSION 1
#define CC_POLICY_SIZE_MAX ((size_t)128 << 10)

/* Errors name the member that is wrong. Reading the stored form gives the same again. */
CC_MUST_USE bool cc_policy_read(json_t *written, json_t **out, cc_error *err);

CC_MUST_USE bool cc_policy_check_size(const json_t *document, cc_error *err);

/* SHA-256 of the label, a line feed, and the value as compact JSON with sorted keys. */
CC_MUST_USE bool cc_policy_digest(const char *label, const json_t *value,
                                  char out[CC_RIGHTS_DIGEST_SIZE], cc_error *err);

/* The layer that a creator's request stands for. */
CC_MUST_USE bool cc_policy_of_request(const cc_policy_request *request, json_t **out,
                                      cc_error *err);

/* A document's `network.allow` or `network.deny`, or NULL. */
json_t *cc_policy_rules(const json_t *document, const char *which);

#endif
