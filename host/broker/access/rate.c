#include "host/broker/access/rate.h"

#include <stdio.h>
#include <string.h>

#define SECOND_NS INT64_C(1000000000)
#define MINUTE_NS (60 * SECOND_NS)

static struct cc_rate *find(cc_rates *rates, const char *name, int64_t now_ns) {
    struct cc_rate *spare = &rates->all[0];
    for (size_t i = 0; i < rates->count; i++) {
        if (strcmp(rates->all[i].name, name) == 0) {
            return &rates->all[i];
        }
        spare = rates->all[i].paid_at_ns < spare->paid_at_ns ? &rates->all[i] : spare;
    }
    if (rates->count == 0 || (spare->paid_at_ns > now_ns && rates->count < CC_RATE_NAMES_MAX)) {
        spare = &rates->all[rates->count++];
    }
    (void)snprintf(spare->name, sizeof spare->name, "%s", name);
    spare->paid_at_ns = now_ns;
    return spare;
}

unsigned cc_rates_spend(cc_rates *rates, const char *name, uint64_t per_minute, int64_t now_ns) {
    (void)pthread_mutex_lock(&rates->lock);
    struct cc_rate *rate = find(rates, name, now_ns);
    int64_t paid_at_ns = (rate->paid_at_ns > now_ns ? rate->paid_at_ns : now_ns) +
                         (int64_t)((uint64_t)MINUTE_NS / per_minute);
    int64_t early_ns = paid_at_ns - now_ns - MINUTE_NS;
    if (early_ns <= 0) {
        rate->paid_at_ns = paid_at_ns;
    }
    (void)pthread_mutex_unlock(&rates->lock);
    return early_ns <= 0 ? 0 : (unsigned)((early_ns + SECOND_NS - 1) / SECOND_NS);
}
