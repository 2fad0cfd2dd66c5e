/* What a tenant may use (docs/teams.md). Each part of the broker counts its own things, and asks
 * here while it holds whatever lock keeps that count true. Any thread may call these. */
#ifndef CC_BROKER_ACCESS_QUOTA_H
#define CC_BROKER_ACCESS_QUOTA_H

#include "host/broker/state/database.h"

typedef enum {
    CC_QUOTA_SANDBOXES, /* This and the next two: of those that have a guest, together. */
    CC_QUOTA_CPUS,
    CC_QUOTA_MEMORY_MIB,
    CC_QUOTA_LIFETIME_S, /* From a sandbox's start, or its resumption, to its timeout. */
    CC_QUOTA_IMAGES,
    CC_QUOTA_IMAGE_MIB,
    CC_QUOTA_SNAPSHOTS, /* Paused sandboxes included. */
    CC_QUOTA_SNAPSHOT_MIB,
    CC_QUOTA_PUBLIC_PORTS,        /* 0 or 1: whether a guest's ports may do without a token. */
    CC_QUOTA_REQUESTS_PER_MINUTE, /* For each user. */
    CC_QUOTA_COUNT
} cc_quota;

#define CC_UNLIMITED UINT64_MAX

CC_MUST_USE bool cc_quota_get(cc_database *database, const char *tenant, cc_quota quota,
                              uint64_t *limit, cc_error *err);

/* Fails, naming the quota and how to raise it, if the tenant may not have `total`: what it has
 * and what it asks for. The code is CC_ERR_LIMIT; for a lifetime or public ports, which waiting
 * cannot help, CC_ERR_USAGE. */
CC_MUST_USE bool cc_quota_check(cc_database *database, const char *tenant, cc_quota quota,
                                uint64_t total, cc_error *err);

/* All of a tenant's, as an object in which null is no limit. */
CC_MUST_USE bool cc_quotas_describe(cc_database *database, const char *tenant, json_t **out,
                                    cc_error *err);

/* Sets those that `changes`, an object of that form, names. Call it in a transaction. */
CC_MUST_USE bool cc_quotas_change(cc_database *database, const char *tenant, json_t *changes,
                                  cc_error *err);

/* Gives a new tenant its first quotas. */
CC_MUST_USE bool cc_quotas_start(cc_database *database, const char *tenant, cc_error *err);

#endif
