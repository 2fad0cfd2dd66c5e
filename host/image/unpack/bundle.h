/* An image among the files of an archive: an OCI layout, or what `docker save` writes. */
#ifndef CC_IMAGE_BUNDLE_H
#define CC_IMAGE_BUNDLE_H

#include "host/image/unpack/report.h"
#include "host/image/unpack/tree.h"

typedef struct {
    cc_tree *files;
    cc_spool *spool;
    const char *ref; /* Picks one image of several. May be NULL. */
    uint64_t max_size;
    cc_reporter *reporter;
} cc_bundle;

/* Otherwise the files are a root themselves. */
bool cc_bundle_is_image(const cc_bundle *bundle);

/* Applies the image's layers to `root`, checking every digest, and gives its configuration. */
CC_MUST_USE bool cc_bundle_merge(cc_bundle *bundle, cc_tree *root, json_t **config, cc_error *err);

#endif
