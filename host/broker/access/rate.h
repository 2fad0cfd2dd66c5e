/* Rate limits, one for each name. Any thread may use them. */
#ifndef CC_BROKER_ACCESS_RATE_H
#define CC_BROKER_ACCESS_RATE_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#define CC_RATE_NAMES_MAX 2048 /* Beyond it, the name that owes least is forgotten. */
#define CC_RATE_NAME_SIZE 128

/* It starts as zeros with an initialised lock. */
typedef struct {
    pthread_mutex_t lock;
    size_t count;
    struct cc_rate {
        char name[CC_RATE_NAME_SIZE];
        int64_t paid_at_ns; /* When all that it has spent will have been earned. */
    } all[CC_RATE_NAMES_MAX];
} cc_rates;

/* Spends one of `per_minute` (at least 1), which may all be spent at once. Returns 0, or else
 * spends nothing and returns the seconds until it could. */
unsigned cc_rates_spend(cc_rates *rates, const char *name, uint64_t per_minute, int64_t now_ns);

#endif
