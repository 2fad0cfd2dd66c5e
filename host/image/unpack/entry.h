/* What one entry of an archive does to a tree. */
#ifndef CC_IMAGE_ENTRY_H
#define CC_IMAGE_ENTRY_H

#include "host/image/tar.h"
#include "host/image/unpack/tree.h"

CC_MUST_USE bool cc_entry_apply(cc_archive_entry *entry, cc_extent contents, bool whiteouts,
                                cc_tree *tree, cc_error *err);

#endif
