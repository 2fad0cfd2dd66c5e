/* The API's routes (docs/api.md). */
#ifndef CC_BROKER_ROUTES_H
#define CC_BROKER_ROUTES_H

#include "host/broker/api/exchange.h"

/* Finds the route, runs it, and leaves a reply in `exchange` unless memory ran out. */
void cc_routes_serve(cc_exchange *exchange, const char *method, const char *path);

/* The reply for a request that failed, in the form that its path calls for. */
void cc_routes_fail(cc_exchange *exchange, const char *path, const cc_error *cause);

cc_handler cc_route_create, cc_route_kill, cc_route_attestation, cc_route_guest_log;
cc_handler cc_route_start, cc_route_send_input, cc_route_close_stdin, cc_route_send_signal,
    cc_route_update;
cc_handler cc_route_secret_set, cc_route_secret_get, cc_route_secret_list, cc_route_secret_remove;
cc_handler cc_route_release_list, cc_route_release_add, cc_route_release_retire,
    cc_route_release_enrol;

#endif
