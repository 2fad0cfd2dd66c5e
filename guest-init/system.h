/* The guest as cc-init alone sees it: its mounts, its kernel settings and its clock. */
#ifndef CC_GUEST_SYSTEM_H
#define CC_GUEST_SYSTEM_H

#include <stdint.h>

#include "common/error.h"

CC_MUST_USE bool cc_system_prepare(cc_error *err);
CC_MUST_USE bool cc_system_set_time(int64_t unix_ms, cc_error *err);

CC_MUST_USE bool cc_standard_descriptors_to_null(cc_error *err);

/* Creates the folder `target` if it is missing, and mounts a file system of `type` on it. */
CC_MUST_USE bool cc_mount(const char *type, const char *target, unsigned long flags,
                          const char *options, cc_error *err);

#endif
