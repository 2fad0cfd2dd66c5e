#ifndef CC_IMAGE_BASE_H
#define CC_IMAGE_BASE_H

#include "host/image/progress.h"

/* Makes sure that `base` is in the cache: builds it, or waits for the process that does.
 * The caller must have one thread. */
CC_MUST_USE bool cc_base_build(cc_progress *progress, cc_error *err);

#endif
