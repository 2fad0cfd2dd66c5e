/* The little of QEMU's monitor protocol that the launcher needs. QEMU is not trusted. */
#ifndef CC_HOST_LAUNCHER_QMP_H
#define CC_HOST_LAUNCHER_QMP_H

#include "common/buffer.h"
#include "common/clock.h"

typedef struct {
    int fd;
    cc_buffer input;
    bool guest_stopped; /* A SHUTDOWN event was seen. */
} cc_qmp;

/* Closes the socket. */
void cc_qmp_drop(cc_qmp *qmp);

/* Sends the JSON text `command`, with the descriptor `passed` unless that is -1, and waits for its
 * result. */
CC_MUST_USE bool cc_qmp_execute(cc_qmp *qmp, const char *command, int passed, cc_deadline deadline,
                                cc_error *err);

/* Reads the events that have arrived. Fails when the monitor has ended. */
CC_MUST_USE bool cc_qmp_read_events(cc_qmp *qmp, cc_error *err);

#endif
