/* Finds a clean start on a port that a dead broker left in the middle of its bytes, both ways.
 * This proves nothing: a new handshake and new evidence follow. */
#ifndef CC_COMMON_CHANNEL_RESYNC_H
#define CC_COMMON_CHANNEL_RESYNC_H

#include "common/clock.h"

/* For a broker. Breaks the guest's TLS connection, and reads up to the guest's answer. */
CC_MUST_USE bool cc_resync_call(int socket, cc_deadline deadline, cc_error *err);

/* For a guest whose connection has broken. Reads up to a broker's call, and answers it. */
CC_MUST_USE bool cc_resync_answer(int port, cc_error *err);

#endif
