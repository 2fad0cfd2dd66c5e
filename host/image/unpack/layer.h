/* Reads one tar archive, plain or compressed with gzip, zstd or xz, into a tree. */
#ifndef CC_IMAGE_LAYER_H
#define CC_IMAGE_LAYER_H

#include "host/image/digest.h"
#include "host/image/unpack/tree.h"

/* How many bytes archives may expand to, together. */
typedef struct {
    uint64_t limit;
    uint64_t stream_bytes; /* After decompression. */
    uint64_t file_bytes;   /* With the holes of sparse files. */
} cc_budget;

/* Gives the next piece, which lasts until the next call; an empty one at the end. */
typedef bool cc_layer_source(void *context, cc_bytes *piece, cc_error *err);

typedef struct {
    cc_layer_source *read;
    void *context;
    /* For an image's layer, the digest after decompression. Without one the archive is plain
     * files, and no name in it is a whiteout. */
    const cc_oci_digest *diff_id;
} cc_layer;

CC_MUST_USE bool cc_layer_apply(const cc_layer *layer, cc_tree *tree, cc_spool *spool,
                                cc_budget *budget, cc_error *err);

#endif
