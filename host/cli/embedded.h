/* The embedded broker: one cc-broker for each $CC_HOME, started by whoever needs it first. */
#ifndef CC_HOST_CLI_EMBEDDED_H
#define CC_HOST_CLI_EMBEDDED_H

#include "host/cli/client.h"

/* A client whose broker has answered, and so will not exit for idleness while it is connected. */
CC_MUST_USE bool cc_embedded_connect(cc_client **out, cc_error *err);

/* The same with cc_client_new_for_person(). */
CC_MUST_USE bool cc_embedded_connect_as_person(cc_client **out, cc_error *err);

#endif
