/* The Confidential Containers KBS protocol, for VMs that the broker did not launch (docs/kbs.md).
 */
#ifndef CC_BROKER_KBS_H
#define CC_BROKER_KBS_H

#include "host/broker/access/rate.h"
#include "host/broker/broker.h"

typedef struct cc_kbs {
    bool enabled;
    json_int_t requests_per_minute; /* From one address. */
    const char *simulated_root;     /* A file, or NULL. Both borrow from the configuration. */
    json_t *collateral;             /* Files that go with it, or NULL. */
    cc_rates rates;
} cc_kbs;

/* Reads the section "kbs" of the broker's configuration. */
CC_MUST_USE bool cc_kbs_new(const cc_config *config, cc_kbs **out, cc_error *err);
void cc_kbs_free(cc_kbs *kbs);
CC_DEFINE_DROP(cc_kbs, cc_kbs_free)

#endif
