/* Whole reads and writes on a descriptor, blocking or not. A deadline holds for any socket; for
 * a pipe or terminal that is written to, only if it is non-blocking. Sockets raise no SIGPIPE. */
#ifndef CC_COMMON_IO_H
#define CC_COMMON_IO_H

#include <sys/types.h>

#include "common/buffer.h"
#include "common/clock.h"

/* Waits for poll() events, or a hang-up. Fails with CC_ERR_TIMEOUT. */
CC_MUST_USE bool cc_io_wait(int fd, short events, cc_deadline deadline, cc_error *err);

/* Reads between 1 and `len` bytes; *got is 0 at the end of the stream. */
CC_MUST_USE bool cc_io_read_some(int fd, void *data, size_t len, cc_deadline deadline, size_t *got,
                                 cc_error *err);

/* These fail with CC_ERR_UNAVAILABLE if the peer closes first. */
CC_MUST_USE bool cc_io_read_exact(int fd, void *data, size_t len, cc_deadline deadline,
                                  cc_error *err);
CC_MUST_USE bool cc_io_write_all(int fd, cc_bytes bytes, cc_deadline deadline, cc_error *err);

/* Appends everything up to the end of the stream. More than `max` bytes is CC_ERR_LIMIT. */
CC_MUST_USE bool cc_io_read_all(int fd, size_t max, cc_deadline deadline, cc_buffer *out,
                                cc_error *err);

/* One write() that neither blocks nor raises SIGPIPE on a socket. */
ssize_t cc_io_try_write(int fd, cc_bytes bytes);

CC_MUST_USE bool cc_io_set_nonblocking(int fd, cc_error *err);

#endif
