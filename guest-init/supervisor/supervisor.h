/* What cc-init and the supervisor agree on. */
#ifndef CC_GUEST_SUPERVISOR_H
#define CC_GUEST_SUPERVISOR_H

/* The socket on which the supervisor is handed each new stream. */
#define CC_SUPERVISOR_STREAMS_FD 3

#endif
