/* The console (docs/console.md): a page, and a few of the API's routes, under host names that serve
 * nothing else. Any thread may use it. */
#ifndef CC_BROKER_CONSOLE_CONSOLE_H
#define CC_BROKER_CONSOLE_CONSOLE_H

#include "host/broker/api/route.h"

/* The name of a listener of `cc-sandbox console`: these, around random hex digits. */
#define CC_CONSOLE_PRIVATE_PREFIX "console-"
#define CC_CONSOLE_PRIVATE_SUFFIX ".localhost"

#define CC_CONSOLE_OFF_TEXT "the console is turned off in the broker's configuration"

/* It does not change after start-up. */
typedef struct cc_console {
    bool enabled;
    char host[CC_ENDPOINT_TEXT_SIZE];    /* At the API's TCP address. */
    char url[2 * CC_ENDPOINT_TEXT_SIZE]; /* Of that; "" if the broker has no such address. */
    int64_t session_ms;
} cc_console;

/* `settings` is the configuration's "console". *out is the caller's to free(). */
CC_MUST_USE bool cc_console_new(json_t *settings, const cc_endpoint *endpoint, cc_console **out,
                                cc_error *err);

bool cc_console_is_private_host(const char *host);

/* In place of cc_routes_find() for a request whose exchange has a `console_host`. It refuses one
 * that names a sandbox's port, or that another origin's page made. */
CC_MUST_USE bool cc_console_route(cc_exchange *exchange, const cc_route **out, cc_error *err);

#endif
