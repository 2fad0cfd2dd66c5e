/* Showing an approval to a person. */
#ifndef CC_HOST_CLI_APPROVAL_H
#define CC_HOST_CLI_APPROVAL_H

#include "common/json.h"

/* Appends lines that each end with `newline`, and have nothing else that steers a terminal. The
 * agent's arguments come first and indented, so that they cannot pass for the rest or push it off
 * the screen. */
CC_MUST_USE bool cc_approval_format(const json_t *approval, const char *newline, cc_buffer *out,
                                    cc_error *err);

#endif
