/* Hands a descriptor to another thread or process over a SOCK_SEQPACKET socket. */
#ifndef CC_COMMON_HANDOFF_H
#define CC_COMMON_HANDOFF_H

#include <stdint.h>

#include "common/clock.h"

/* The sender keeps its own copy of `fd`. Safe from several threads at once. */
CC_MUST_USE bool cc_handoff_send(int socket, uint8_t tag, int fd, cc_deadline deadline,
                                 cc_error *err);

/* Fails with CC_ERR_UNAVAILABLE when the sender has closed, and with CC_ERR_LIMIT when this
 * process has no room for another descriptor. */
CC_MUST_USE bool cc_handoff_receive(int socket, uint8_t *tag, int *fd, cc_error *err);

/* A connected pair of Unix sockets of the given type, close-on-exec. */
CC_MUST_USE bool cc_socket_pair(int type, int *first, int *second, cc_error *err);

#endif
