#ifndef CC_HOST_CLI_IMAGE_H
#define CC_HOST_CLI_IMAGE_H

#include "common/error.h"

/* Call it before connecting to create a sandbox. If the image is `base` (or "", the default) and
 * the broker is on this machine, builds it on first use, with progress, which needs the caller to
 * have one thread. */
CC_MUST_USE bool cc_prepare_image(const char *name, cc_error *err);

/* `cc-sandbox image import`, with "import" as argv[0]. */
CC_MUST_USE bool cc_import_image(int argc, char **argv, cc_error *err);

#endif
