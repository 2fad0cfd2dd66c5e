#ifndef CC_IMAGE_FEED_H
#define CC_IMAGE_FEED_H

#include "host/image/progress.h"

/* Writes a file to `fd` as it is, or a folder as a tar archive; "-" is standard input. In a
 * folder, links and mounts are not followed, and the caller's own files become root's. */
CC_MUST_USE bool cc_image_feed(const char *path, int fd, cc_progress *progress, cc_error *err);

#endif
