/* The MCP gateway (docs/tools.md), as the rest of the broker sees it. */
#ifndef CC_BROKER_TOOLS_H
#define CC_BROKER_TOOLS_H

#include "host/broker/broker.h"

typedef struct cc_tools cc_tools;

/* Reads the configuration's "tools". */
CC_MUST_USE bool cc_tools_new(const cc_broker *broker, cc_tools **out, cc_error *err);

/* Before the registry is freed: refuses new calls, cuts those in flight, and ends every session. */
void cc_tools_stop(cc_tools *tools);
void cc_tools_free(cc_tools *tools);

#endif
