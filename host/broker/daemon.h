/* A broker's life: take the home, serve until told to stop, destroy every sandbox. */
#ifndef CC_BROKER_DAEMON_H
#define CC_BROKER_DAEMON_H

#include <cc/verify.h>

typedef struct {
    bool embedded; /* Leave the work to a broker that is running already, and exit when idle. */
    const char *default_tee;
    const char *listen; /* NULL leaves it to the configuration. */
    cc_services_options services;
} cc_daemon_options;

/* Call before any other thread exists: it takes over SIGINT, SIGTERM and SIGHUP. */
CC_MUST_USE bool cc_daemon_run(const cc_daemon_options *options, cc_error *err);

#endif
