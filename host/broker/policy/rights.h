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
    CC_LAYER_SERVER = CC_LAYER_COUNT, /* For a tool, its server's rules count as one more. */
} cc_layer;

/* A layer that is NULL, or lacks a list, limits nothing; but the tenant's must allow each
 * destination and tool, and only its rules can name an address that is not public. */
struct cc_rights {
    json_t *layers[CC_LAYER_COUNT];
    bool stand_in; /* The tenant has no policy, and the operator's request is in its place. */
};

const char *cc_layer_name(cc_layer layer);

/* How a denial names the layer. The sandbox's own is called `own`. */
const char *cc_layer_owner(const cc_rights *rights, cc_layer layer, const char *own);

/* Adds the allow rules of a timed grant to a user's or a sandbox's layer. With `by_operator`, a
 * sandbox's also widens its stand-in. Nothing widens a tenant's policy. */
CC_MUST_USE bool cc_rights_widen(cc_rights *rights, cc_layer layer, const json_t *grant,
                                 bool by_operator, cc_error *err);

/* One layer's part of cc_rights_check_network(). It only ever sets *inspect. *rule gets the rule
 * that decided, borrowed, or NULL. */
CC_MUST_USE bool cc_layer_check_network(const cc_rights *rights, cc_layer layer,
                                        const cc_destination *destination, bool *inspect,
                                        json_t **rule, cc_error *err);

/* cc_rights_offer_tool(), with the reason. */
CC_MUST_USE bool cc_rights_check_tool_name(const cc_rights *rights, const cc_tool_use *use,
                                           cc_error *err);

/* The steps of cc_rights_check_tool(): the canonical arguments, then each layer's part, up to
 * CC_LAYER_SERVER, which adds to the terms. */
CC_MUST_USE bool cc_tool_terms_begin(const cc_rights *rights, const cc_tool_use *use,
                                     cc_tool_terms *out, cc_error *err);
CC_MUST_USE bool cc_layer_check_tool(const cc_rights *rights, cc_layer layer,
                                     const cc_tool_use *use, cc_tool_terms *terms, json_t **rule,
                                     cc_error *err);

/* Refuses a document whose allow rules name a host or a tool that these rights never allow. */
CC_MUST_USE bool cc_rights_check_reachable(const cc_rights *rights, const json_t *document,
                                           cc_error *err);

CC_MUST_USE bool cc_rights_check_image(const cc_rights *rights, const char *name, cc_error *err);

/* Whether an allow rule opens the way to some address that is not public. */
bool cc_rule_names_addresses(const json_t *rule);

/* In a denial, what comes before the JSON of the rule that would allow it. */
#define CC_RULE_LACKED ": it lacks the rule "
#define CC_SERVER_RULES "the tool server's own rules"

#endif
