/* A broker's life: take the home, serve until told to stop, let go of every guest. */
#ifndef CC_BROKER_DAEMON_H
#define CC_BROKER_DAEMON_H

#include "host/broker/sandbox/settings.h"

typedef struct {
    bool embedded; /* Leave the work to a broker that is running already, and exit when idle. */
    const char *default_tee;
    const char *listen; /* NULL leaves it to the configuration. */
    cc_services_options services;
    cc_sandbox_settings sandboxes;
} cc_daemon_options;

/* Call before any other thread exists: it takes over SIGINT, SIGTERM and SIGHUP, which stop it,
 * and SIGQUIT, on which the process exits at once and leaves its guests to the next broker. */
CC_MUST_USE bool cc_daemon_run(const cc_daemon_options *options, cc_error *err);

#endif
