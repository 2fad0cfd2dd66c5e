/* What the vendors' files share: the settings, and getting one item through the cache. */
#ifndef CC_ATTESTATION_SERVICES_ITEM_H
#define CC_ATTESTATION_SERVICES_ITEM_H

#include <stdio.h>

#include "attestation/services/http.h"
#include "attestation/services/services.h"

#define CC_HOUR_S ((time_t)3600)
#define CC_DAY_S (24 * CC_HOUR_S)

#define CC_PCS_DEFAULT_URL "https://api.trustedservices.intel.com"

/* Immutable once made. */
struct cc_services {
    cc_base_url kds, pcs, nras;
    char *proxy, *ca_file, *cache_dir, *bundle_dir;
    cc_buffer nras_authorization; /* A header line, or empty. */
    bool nras_named;
    bool offline;
    int64_t timeout_ms;
};

typedef struct {
    const char *what; /* For messages. */
    char file[128];   /* Its name in a bundle. */
    char url[CC_HTTP_URL_MAX + 256];
    char other_url[CC_HTTP_URL_MAX + 256]; /* If not empty, tried when `url` is not found. */
    const char *chain_header[2];
    bool direct;      /* Through no proxy. */
    time_t refresh_s; /* The age at which a newer one is looked for. */
    time_t max_age_s; /* If not 0, the age at which one without dates of its own is given up. */
} cc_item;

/* Writes to one of an item's arrays, which have room for all that the vendors' files put there. */
#define CC_ITEM_SET(array, ...) ((void)snprintf((array), sizeof(array), __VA_ARGS__))

/* The contract is at the top of services.h. */
CC_MUST_USE bool cc_item_get(const cc_services *services, const cc_item *item, cc_reply_check check,
                             cc_fetched *out, cc_error *err);

#endif
