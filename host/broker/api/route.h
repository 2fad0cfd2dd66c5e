/* How a part of the broker offers routes: a table that ends with an empty entry. */
#ifndef CC_BROKER_ROUTE_H
#define CC_BROKER_ROUTE_H

#include "host/broker/api/exchange.h"

typedef struct {
    const char *method;
    const char *pattern;
    cc_handler *handler;
} cc_route;

extern const cc_route cc_access_routes[], cc_audit_routes[], cc_envd_routes[], cc_image_routes[],
    cc_kbs_routes[], cc_policy_routes[], cc_snapshot_routes[];

#endif
