/* What a sandbox may do: the intersection of its tenant's, its user's and its image's policy and of
 * what was asked for it (docs/access-policy.md). Any thread may use it. */
#ifndef CC_BROKER_POLICY_H
#define CC_BROKER_POLICY_H

#include "host/broker/policy/address.h"
#include "host/broker/state/database.h"
#include "host/broker/subject.h"

/* What a sandbox's creator asks for. Each may be NULL. */
typedef struct {
    json_t *network;        /* E2B's: allowOut and denyOut are read, egressProxy is refused. */
    json_t *allow_internet; /* E2B's allow_internet_access. */
    json_t *allow;          /* cc.allow: an array of rules, or of HOST[:PORT][/PATH] strings. */
    /* The broker's own user on its socket, who could rewrite any policy. While the tenant has no
     * policy, what this creator asks for stands in for it. */
    bool by_operator;
} cc_policy_request;

/* At create, before the launch: checks the image and the request, and stores the request as the
 * sandbox's own layer. One that names a host which the other layers never allow is refused. */
CC_MUST_USE bool cc_policy_admit(cc_database *database, const cc_subject *subject,
                                 const cc_policy_request *request, cc_error *err);

/* Replaces that layer for a sandbox that exists (PUT /sandboxes/ID/network). */
CC_MUST_USE bool cc_policy_narrow(cc_database *database, const cc_subject *subject,
                                  const cc_policy_request *request, cc_error *err);

/* *out gets the allowOut and denyOut that were last asked for, as E2B's "Info" has them. */
CC_MUST_USE bool cc_policy_asked(cc_database *database, const cc_subject *subject, json_t **out,
                                 cc_error *err);

/* On resume: whether the sandbox may still run its image. */
CC_MUST_USE bool cc_policy_readmit(cc_database *database, const cc_subject *subject, cc_error *err);

/* A fork gets a copy of its source's layer. An ended sandbox's is forgotten. */
CC_MUST_USE bool cc_policy_inherit(cc_database *database, const char *source, const char *child,
                                   cc_error *err);
CC_MUST_USE bool cc_policy_discard(cc_database *database, const char *sandbox, cc_error *err);

/* All of a subject's layers as they are now. Loading is one query, so load for each decision. */
typedef struct cc_rights cc_rights;
CC_MUST_USE bool cc_rights_load(cc_database *database, const cc_subject *subject, cc_rights **out,
                                cc_error *err);
void cc_rights_free(cc_rights *rights);
CC_DEFINE_DROP(cc_rights, cc_rights_free)

/* What the workload wants to reach. Ask again as more is known: first by name, before resolving it,
 * then with the address that is really dialled, then for each request if that is needed. */
typedef struct {
    const char *host; /* From cc_host_normalise(): a name, or the address that it dialled. */
    unsigned port;
    const cc_address *address; /* Or NULL. */
    const char *method;        /* With `path`, from cc_path_normalise(); or both NULL. */
    const char *path;
} cc_destination;

/* Each check fails with CC_ERR_UNTRUSTED, and a message for the agent that names the layer and the
 * rule that is missing. Without a method, *inspect says whether the answer depends on the method or
 * path: then only HTTP may pass, and each request must be asked for. `inspect` may be NULL. */
CC_MUST_USE bool cc_rights_check_network(const cc_rights *rights, const cc_destination *destination,
                                         bool *inspect, cc_error *err);
CC_MUST_USE bool cc_rights_check_secret(const cc_rights *rights, const char *name, cc_error *err);

#endif
