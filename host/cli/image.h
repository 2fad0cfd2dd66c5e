#ifndef CC_HOST_CLI_IMAGE_H
#define CC_HOST_CLI_IMAGE_H

#include "host/cli/client.h"

/* Call it before creating a sandbox. If the image is `base` (or NULL, the default) and the broker
 * is on this machine, builds it on first use, with progress. The caller must have one thread. */
CC_MUST_USE bool cc_prepare_image(const cc_client *client, const char *name, cc_error *err);

/* `cc-sandbox image import`, with "import" as argv[0]. */
CC_MUST_USE bool cc_import_image(int argc, char **argv, cc_error *err);

#endif
