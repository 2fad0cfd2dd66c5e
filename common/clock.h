/* Deadlines on the monotonic clock, and calendar time as RFC 3339. */
#ifndef CC_COMMON_CLOCK_H
#define CC_COMMON_CLOCK_H

#include <stdint.h>
#include <time.h>

#include "common/error.h"

/* A point on the monotonic clock, in milliseconds. */
typedef struct {
    int64_t at_ms;
} cc_deadline;

#define CC_NEVER ((cc_deadline){INT64_MAX})
#define CC_TIME_SIZE 32

int64_t cc_unix_ms(void);
int64_t cc_monotonic_ns(void);
cc_deadline cc_deadline_in(int64_t timeout_ms);

/* The time left as poll() takes it: 0 when it has passed, -1 for CC_NEVER. */
int cc_deadline_left_ms(cc_deadline deadline);

/* Writes "2026-01-31T12:00:00Z" and returns `out`. */
char *cc_time_format(time_t time, char out[CC_TIME_SIZE]);

/* Reads an RFC 3339 time, dropping fractions of a second, or a date alone as midnight UTC. */
CC_MUST_USE bool cc_time_parse(const char *text, const char *field, time_t *out, cc_error *err);

#endif
