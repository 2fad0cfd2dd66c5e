/* The decisions of policy.h, as pure functions of the layers' stored documents. */
#ifndef CC_BROKER_POLICY_RIGHTS_H
#define CC_BROKER_POLICY_RIGHTS_H

#include "host/broker/policy/policy.h"

typedef enum {
    CC_LAYER_TENANT,
    CC_LAYER_USER,
    CC_LAYER_IMAGE,
    CC_LAYER_SANDBOX,
    CC_LAYER_COUNT,
} cc_layer;

/* A layer that is NULL, or lacks a list, limits nothing; but the tenant's must allow each
 * destination, and only its rules can name an address that is not public. */
struct cc_rights {
    json_t *layers[CC_LAYER_COUNT];
    bool stand_in; /* The tenant has no policy, and the operator's request is in its place. */
};

const char *cc_layer_name(cc_layer layer);

/* One layer's part of cc_rights_check_network(). It only ever sets *inspect. *rule gets the rule
 * that decided, borrowed, or NULL. */
CC_MUST_USE bool cc_layer_check_network(const cc_rights *rights, cc_layer layer,
                                        const cc_destination *destination, bool *inspect,
                                        json_t **rule, cc_error *err);

CC_MUST_USE bool cc_rights_check_image(const cc_rights *rights, const char *name, cc_error *err);

/* Whether an allow rule opens the way to some address that is not public. */
bool cc_rule_names_addresses(const json_t *rule);

/* In a denial, what comes before the JSON of the rule that would allow it. */
#define CC_RULE_LACKED ": it lacks the rule "

#endif
