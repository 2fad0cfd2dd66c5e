/* tools/call: every check, in order, and then the call. */
#ifndef CC_BROKER_TOOLS_CALL_H
#define CC_BROKER_TOOLS_CALL_H

#include "host/broker/telemetry/traces.h"
#include "host/broker/tools/gateway.h"
#include "host/broker/tools/outlet.h"

/* Returns a new response, which also tells of a refusal or a failure; or NULL when out of memory.
 * `flight` has not begun, and `span` is the request's. */
json_t *cc_tool_call(cc_flight *flight, const cc_mcp_message *request, cc_outlet *outlet,
                     cc_span *span);

#endif
