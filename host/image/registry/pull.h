#ifndef CC_IMAGE_PULL_H
#define CC_IMAGE_PULL_H

#include "host/image/progress.h"
#include "host/image/registry/session.h"

/* Downloads the linux/amd64 image of the session's reference into a new folder, as an OCI layout.
 * It reads indexes and the manifest; the configuration and the layers are only hashed. */
CC_MUST_USE bool cc_image_pull(cc_registry_session *session, uint64_t max_size, const char *folder,
                               cc_progress *progress, cc_error *err);

#endif
