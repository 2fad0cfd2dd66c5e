/* The broker's log: one JSON object a line on standard error, with `time` and `event`. Never give
 * it a secret. */
#ifndef CC_BROKER_TELEMETRY_LOG_H
#define CC_BROKER_TELEMETRY_LOG_H

#include "common/json.h"

/* The event "note", with a `message` of at most 2 KiB. */
__attribute__((format(printf, 1, 2))) void cc_broker_log(const char *format, ...);

/* An event with the members of the object `fields`, which it takes. */
void cc_broker_log_event(const char *event, json_t *fields);

#endif
