/* The `nomad` driver: one job for each VM. Any thread may call these. */
#ifndef CC_BROKER_HOSTS_JOB_H
#define CC_BROKER_HOSTS_JOB_H

#include "host/broker/hosts/nodes.h"
#include "host/broker/launch/spec.h"
#include "host/link/lease.h"

typedef struct {
    char id[48]; /* "" for a VM that Nomad did not place. */
    cc_host host;
} cc_job;

/* Whether it has the parts that are filled in for each VM. */
CC_MUST_USE bool cc_job_check_specification(json_t *specification, cc_error *err);

/* Asks for a launcher that dials in with `ticket`. Nomad bears its host's silence past `lease_s`.
 * The job may exist even if this fails. */
CC_MUST_USE bool cc_job_submit(const cc_nomad *nomad, const cc_spec *spec, const cc_lease *ticket,
                               uint32_t lease_s, cc_job *job, cc_error *err);

typedef enum {
    CC_JOB_UNKNOWN, /* Nomad does not answer. */
    CC_JOB_QUEUED,
    CC_JOB_BLOCKED, /* No host has room for it. */
    CC_JOB_PLACED,
    CC_JOB_CUT_OFF, /* Nomad does not hear from its host. */
    CC_JOB_ENDED,
} cc_job_status;

/* Sets the job's host if it has one. `account` says what stands in the way of its launcher. */
cc_job_status cc_job_look(const cc_nomad *nomad, cc_job *job, cc_error *account);

/* Stops it, and has Nomad forget it. */
CC_MUST_USE bool cc_job_purge(const cc_nomad *nomad, const char *id, cc_error *err);

/* Purges a batch of the jobs that have ended, whichever broker made them. */
CC_MUST_USE bool cc_jobs_sweep(const cc_nomad *nomad, cc_error *err);

#endif
