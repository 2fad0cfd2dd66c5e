/* Starts a launcher with the link as its standard input and output: as a child (the `local`
 * driver), or through the owner's own command, such as `ssh host` (the `command` driver). */
#ifndef CC_BROKER_DRIVER_H
#define CC_BROKER_DRIVER_H

#include <sys/types.h>

#include "host/broker/launch/spec.h"

typedef struct {
    pid_t pid;      /* 0 when none is running. It leads a session of its own. */
    int complaints; /* Its standard error. */
    int64_t grace_ms;
} cc_launcher;

/* `link` is the launcher's end, and stays the caller's to close. */
CC_MUST_USE bool cc_launcher_start(const cc_spec *spec, int link, cc_launcher *out, cc_error *err);

/* Call after shutting the link down. Waits for the launcher to destroy its VM and exit, and kills
 * one that does not. `said` gets the last line of its standard error, cleaned, or "". */
void cc_launcher_stop(cc_launcher *launcher, char *said, size_t size);

#endif
