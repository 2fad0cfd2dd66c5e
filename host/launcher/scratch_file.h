/* The file behind a guest's scratch disk. It is sparse, and holds only what the guest encrypted. */
#ifndef CC_HOST_LAUNCHER_SCRATCH_FILE_H
#define CC_HOST_LAUNCHER_SCRATCH_FILE_H

#include <stdint.h>

#include "common/error.h"

/* One without a name, in the folder $CC_SCRATCH_DIR or else the user's cache. */
CC_MUST_USE bool cc_scratch_file_open(uint32_t mib, int *out, cc_error *err);

/* One at a new `path`, for the caller to remove. */
CC_MUST_USE bool cc_scratch_file_create(const char *path, uint32_t mib, cc_error *err);

#endif
