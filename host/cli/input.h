/* A secret from standard input, which unlike an argument no other user can read. */
#ifndef CC_HOST_CLI_INPUT_H
#define CC_HOST_CLI_INPUT_H

#include "common/buffer.h"

/* At a terminal it asks for `what`, and takes one line unseen. Else it takes up to `max` bytes. */
CC_MUST_USE bool cc_input_secret(const char *what, size_t max, cc_buffer *out, cc_error *err);

#endif
