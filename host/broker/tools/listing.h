/* tools/list. It is answered from the pins, so no server is started for it, and a model reads no
 * description that an admin has not accepted. */
#ifndef CC_BROKER_TOOLS_LISTING_H
#define CC_BROKER_TOOLS_LISTING_H

#include "host/broker/sandbox/sandbox.h"

/* The tools that the sandbox may call, with some arguments. `cursor` is "" for the first page. */
CC_MUST_USE bool cc_tools_list(cc_sandbox *sandbox, const char *cursor, json_t **result,
                               cc_error *err);

#endif
