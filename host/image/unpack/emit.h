#ifndef CC_IMAGE_EMIT_H
#define CC_IMAGE_EMIT_H

#include "host/image/unpack/report.h"
#include "host/image/unpack/tree.h"

/* Writes a tree to `fd` as a tar archive whose bytes depend on nothing but the tree: each path
 * once, in order, and never through a link. Devices and sockets are left out. */
CC_MUST_USE bool cc_tree_emit(cc_tree *tree, const cc_spool *spool, int fd, cc_reporter *reporter,
                              cc_error *err);

#endif
