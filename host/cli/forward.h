/* Passes this process's standard input, signals and terminal size on to a running command. */
#ifndef CC_HOST_CLI_FORWARD_H
#define CC_HOST_CLI_FORWARD_H

#include "host/cli/session.h"

typedef struct cc_forwarder cc_forwarder;

/* Takes over the signals, and with `terminal` puts this one in raw mode. Starts threads, one of
 * which asks for approvals. */
CC_MUST_USE bool cc_forwarder_start(const cc_session *session, json_int_t pid, bool terminal,
                                    cc_forwarder **out, cc_error *err);

/* Writes the command's output, once no question is open on the terminal. */
CC_MUST_USE bool cc_forwarder_output(cc_forwarder *forwarder, int fd, cc_bytes data, cc_error *err);

/* Gives the terminal and the signals back. With `abandon`, kills the command. Returns false if some
 * input was lost; that has been said already. */
bool cc_forwarder_finish(cc_forwarder *forwarder, bool abandon);

/* {cols, rows} of this terminal, or 80 by 24. */
json_t *cc_terminal_size(void);

#endif
