/* The query of a request's path. */
#ifndef CC_HOST_CLI_QUERY_H
#define CC_HOST_CLI_QUERY_H

#include "common/buffer.h"

/* Appends ?NAME=VALUE or &NAME=VALUE to `path`, escaped. A NULL `value` appends nothing. */
CC_MUST_USE bool cc_query_add(cc_buffer *path, const char *name, const char *value, cc_error *err);

#endif
