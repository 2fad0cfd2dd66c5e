/* Folders of this machine as tar archives, through libarchive. */
#ifndef CC_HOST_CLI_TAR_H
#define CC_HOST_CLI_TAR_H

#include <archive.h>
#include <archive_entry.h>

#include "common/buffer.h"

#define CC_TAR_ENTRIES_MAX 1000000

typedef struct archive cc_tar;
CC_DEFINE_DROP(cc_tar, archive_free)

/* Each may be NULL. A path is relative to the folder. */
typedef struct {
    bool (*skips)(void *context, const char *path);
    /* Fills `contents` and sets *replaced to send that in place of a file's own bytes. */
    bool (*replace)(void *context, const char *path, cc_buffer *contents, bool *replaced,
                    cc_error *err);
    void *context;
} cc_tar_filter;

/* Writes the files, folders and links below `folder` to `fd`, without following a link. */
CC_MUST_USE bool cc_tar_pack(const char *folder, const cc_tar_filter *filter, int fd,
                             cc_error *err);

/* Reads the rest of `fd`: uncompressed tar archives, one after another. */
CC_MUST_USE bool cc_tar_open(int fd, cc_tar **out, cc_error *err);

/* *path is NULL at the end. Otherwise it has no "./" before it or "/" after it, and is "." for the
 * folder itself. One that is absolute or has a . or .. or empty part is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_tar_next(cc_tar *tar, struct archive_entry **entry, const char **path,
                             cc_error *err);

/* Writes the current entry's bytes to `fd`: exactly as many as its header says. */
CC_MUST_USE bool cc_tar_read_data(cc_tar *tar, struct archive_entry *entry, int fd, cc_error *err);

/* Unpacks an archive that nobody trusts into `folder`, which must not exist yet. Only files,
 * folders and links are made, none through a link, and without owners or special modes. */
CC_MUST_USE bool cc_tar_unpack(int fd, const char *folder, cc_error *err);

#endif
