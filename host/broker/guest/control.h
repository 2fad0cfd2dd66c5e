/* Calls to a guest's cc-init (docs/guest-control.md). Each takes a new stream to the service
 * CC_SERVICE_CONTROL, which it borrows and uses up. The guest's own failures keep their cause. */
#ifndef CC_BROKER_GUEST_CONTROL_H
#define CC_BROKER_GUEST_CONTROL_H

#include "common/channel/control.h"
#include "common/frame.h"

/* How long a guest may be silent. CRIU says nothing while it saves or restores memory. */
#define CC_GUEST_CALL_TIMEOUT_MS 60000
#define CC_GUEST_CRIU_TIMEOUT_MS 600000

/* The workload's use of its limits. Sizes are in bytes. */
typedef struct {
    int64_t cpus;
    int64_t uptime_us; /* Between two samples, load is cpu_us / (uptime_us * cpus). */
    int64_t cpu_us;
    int64_t memory_used; /* Without the cache. */
    int64_t memory_cache;
    int64_t memory_total;
    int64_t disk_used;
    int64_t disk_total;
    int64_t tasks;
    int64_t oom_kills;
} cc_guest_metrics;

CC_MUST_USE bool cc_guest_read_metrics(int stream, cc_guest_metrics *out, cc_error *err);

/* Adds path rules: arrays of absolute paths, or NULL. They last for good, also in snapshots. A path
 * that does not exist is CC_ERR_USAGE. */
CC_MUST_USE bool cc_guest_confine(int stream, json_t *read_only, json_t *hidden, cc_error *err);

/* Sets the guest's wall clock to this machine's. */
CC_MUST_USE bool cc_guest_set_clock(int stream, cc_error *err);

/* Does ahead of time what the first save or restore of processes would have to. */
CC_MUST_USE bool cc_guest_warm(int stream, cc_error *err);

/* Lets a restored workload run. It does nothing to one that runs. */
CC_MUST_USE bool cc_guest_thaw(int stream, cc_error *err);

/* For transfer.c. Sends `request`, which it takes, and which is NULL if it could not be made. */
CC_MUST_USE bool cc_guest_request(int stream, json_t *request, cc_error *err);

/* For transfer.c. Reads a frame, and turns an error frame into `err`. */
CC_MUST_USE bool cc_guest_receive(int stream, int timeout_ms, cc_buffer *storage, cc_frame *out,
                                  cc_error *err);

#endif
