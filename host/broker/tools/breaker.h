/* Circuit breakers, one for each name. Any thread may use them. */
#ifndef CC_BROKER_TOOLS_BREAKER_H
#define CC_BROKER_TOOLS_BREAKER_H

#include <pthread.h>

#include "common/json.h"

#define CC_BREAKERS_MAX 4096 /* Beyond it, the one that failed longest ago is forgotten. */

/* It starts with the first two set, and an initialised lock. */
typedef struct {
    uint32_t threshold; /* Failures in a row that open one. */
    int64_t pause_ms;
    pthread_mutex_t lock;
    json_t *failing; /* [failures, open until], by name. */
} cc_breakers;

void cc_breakers_drop(cc_breakers *breakers);

/* These return 0 if a call may go ahead, or else the seconds until one may. After the pause, the
 * second lets one call try, and begins another pause for the others. */
unsigned cc_breakers_peek(cc_breakers *breakers, const char *name, int64_t now_ms);
unsigned cc_breakers_enter(cc_breakers *breakers, const char *name, int64_t now_ms);

/* These say whether it has closed the breaker, and whether it has opened it. */
bool cc_breakers_succeed(cc_breakers *breakers, const char *name);
bool cc_breakers_fail(cc_breakers *breakers, const char *name, int64_t now_ms);

#endif
