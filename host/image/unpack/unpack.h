/* All that cc-unpack does: from an archive that nobody vouches for to a root that is tidy. */
#ifndef CC_IMAGE_UNPACK_H
#define CC_IMAGE_UNPACK_H

#include "host/image/unpack/report.h"

typedef struct {
    int source;
    int root;
    int reports;
    int spool;
} cc_unpack_files;

/* report.h describes the descriptors and `options`. Reports only progress. */
CC_MUST_USE bool cc_unpack(const cc_unpack_files *files, json_t *options, json_t **config,
                           cc_error *err);

#endif
