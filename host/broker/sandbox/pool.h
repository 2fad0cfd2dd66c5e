/* The warm pool: booted, attested guests that were never used, for each kind that is in demand.
 * Any thread may use it. */
#ifndef CC_BROKER_POOL_H
#define CC_BROKER_POOL_H

#include "host/broker/sandbox/guest.h"

typedef struct cc_warm_pool cc_warm_pool;

CC_MUST_USE bool cc_warm_pool_new(cc_fleet *fleet, cc_warm_pool **out, cc_error *err);

/* After cc_fleet_close(). */
void cc_warm_pool_free(cc_warm_pool *pool);

/* A guest for `order` (see cc_guest_order()) that is ready and fresh, or NULL. */
cc_guest *cc_warm_pool_take(cc_warm_pool *pool, const json_t *order);

/* Notes that a guest of this order has served a sandbox, so that more are kept ready for a while.
 * `insisted` makes that one, where the pool is otherwise empty. */
void cc_warm_pool_note_demand(cc_warm_pool *pool, json_t *order, bool insisted);

/* Discards its guests on the host with that id. */
void cc_warm_pool_evict(cc_warm_pool *pool, const char *host);

/* For one thread, several times a second: discards what is stale or unwanted, and starts a boot. */
void cc_warm_pool_tend(cc_warm_pool *pool);

size_t cc_warm_pool_ready(cc_warm_pool *pool);

/* How many more it wants to have ready and warm. */
size_t cc_warm_pool_lacking(cc_warm_pool *pool);

#endif
