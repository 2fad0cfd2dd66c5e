/* Starts a launcher with the link as its standard input and output: as a child (the `local`
 * driver), through the owner's own command, such as `ssh host` (the `command` driver), or by
 * connecting to a Unix socket that serves one (the `socket` driver). */
#ifndef CC_BROKER_DRIVER_H
#define CC_BROKER_DRIVER_H

#include <sys/types.h>

#include "host/broker/launch/spec.h"
#include "host/link/lease.h"

typedef struct {
    pid_t pid;      /* 0 unless it is our child. It leads a session of its own. */
    int exited;     /* A pidfd, or -1. */
    int complaints; /* Its standard error, or -1. */
    int64_t grace_ms;
} cc_launcher;

#define CC_LAUNCHER_NONE                                                                           \
    { .exited = -1, .complaints = -1 }

/* *link is the broker's end, on which `lease` has been granted unless it lasts 0 seconds. */
CC_MUST_USE bool cc_launcher_start(const cc_spec *spec, const cc_lease *lease, int *link,
                                   cc_launcher *out, cc_error *err);

/* Takes over the one that has dialled in on `link`. Over TCP, there is no process to watch. */
void cc_launcher_adopt(int link, cc_launcher *out);

/* After its link has failed: whether that is because it ended. False if there is no telling. */
bool cc_launcher_has_ended(const cc_launcher *launcher);

/* Lets it run on, unwatched. */
void cc_launcher_leave(cc_launcher *launcher);

/* Call after shutting the link down. Waits for the launcher to destroy its VM and exit, and kills
 * one that does not. `said` gets the last line of its standard error, cleaned, or "". */
void cc_launcher_stop(cc_launcher *launcher, char *said, size_t size);

#endif
