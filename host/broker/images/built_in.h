/* busybox, which is installed with the programs, and base, which is built on first use. */
#ifndef CC_BROKER_BUILT_IN_H
#define CC_BROKER_BUILT_IN_H

#include "host/broker/images/images.h"

/* Fails with CC_ERR_NOT_FOUND if it is not built. `file` may be NULL. */
CC_MUST_USE bool cc_built_in_describe(const char *name, json_t **description, cc_path *file,
                                      cc_error *err);

#endif
