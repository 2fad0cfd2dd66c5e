/* All of the API's routes (docs/api.md). */
#ifndef CC_BROKER_ROUTES_H
#define CC_BROKER_ROUTES_H

#include "host/broker/api/route.h"

/* Each route in turn, then NULL. */
const cc_route *cc_routes_at(size_t index);

bool cc_route_enters_sandbox(const cc_route *route);

/* Whether a path is a method of Connect RPC, whose errors have their own form. */
bool cc_route_is_rpc(const char *path);

/* Finds the request's route, and fills the exchange's parameters and query. A request that names a
 * sandbox prefers the routes that enter one; with `sandbox_only` it may have no other. */
CC_MUST_USE bool cc_routes_find(cc_exchange *exchange, bool sandbox_only, const cc_route **out,
                                cc_error *err);

#endif
