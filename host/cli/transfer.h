/* Files and folders into and out of a sandbox. A folder needs sh and tar in the image.
 * `user` may be NULL for the image's. What comes out is the workload's to forge. */
#ifndef CC_HOST_CLI_TRANSFER_H
#define CC_HOST_CLI_TRANSFER_H

#include "host/cli/session.h"

#define CC_TRANSFER_MAX ((uint64_t)16 << 30)

typedef struct {
    const cc_session *session;
    const char *user;
} cc_remote;

/* Sends the rest of `fd` as the file `path`, and makes its parents. */
CC_MUST_USE bool cc_transfer_put(const cc_remote *remote, int fd, const char *path, cc_error *err);

/* Writes the file `path` to `fd`, up to CC_TRANSFER_MAX. */
CC_MUST_USE bool cc_transfer_get(const cc_remote *remote, const char *path, int fd, cc_error *err);

/* The same two in memory. The first appends up to 16 MiB. */
CC_MUST_USE bool cc_transfer_read(const cc_remote *remote, const char *path, cc_buffer *out,
                                  cc_error *err);
CC_MUST_USE bool cc_transfer_write(const cc_remote *remote, const char *path, cc_bytes contents,
                                   cc_error *err);

/* *is_folder is false also if there is nothing at `path`. */
CC_MUST_USE bool cc_transfer_is_folder(const cc_remote *remote, const char *path, bool *is_folder,
                                       cc_error *err);

/* Unpacks the tar archive in the rest of `fd` into `folder`, which is made if it is missing. */
CC_MUST_USE bool cc_transfer_put_archive(const cc_remote *remote, int fd, const char *folder,
                                         cc_error *err);

/* Runs `script` with sh in `folder`, and writes its output to `fd`. Its input is the rest of
 * `input`, unless that is -1. It must succeed. */
CC_MUST_USE bool cc_transfer_get_output(const cc_remote *remote, const char *folder,
                                        const char *script, int input, int fd, cc_error *err);

#endif
