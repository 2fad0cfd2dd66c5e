/* One scratch file that holds the contents of all files, end to end. */
#ifndef CC_IMAGE_SPOOL_H
#define CC_IMAGE_SPOOL_H

#include "common/buffer.h"

#define CC_SPOOL_PIECE 65536

typedef struct {
    uint64_t offset;
    uint64_t size;
} cc_extent;

typedef struct {
    int fd; /* Empty at first. */
    uint64_t size;
} cc_spool;

/* Zeros take no room on the disk. */
CC_MUST_USE bool cc_spool_append(cc_spool *spool, cc_bytes bytes, cc_error *err);

/* Takes the next piece off the front of `rest`, into `room`. It is empty at the end. */
CC_MUST_USE bool cc_spool_read(const cc_spool *spool, cc_extent *rest, uint8_t room[CC_SPOOL_PIECE],
                               cc_bytes *piece, cc_error *err);

#endif
