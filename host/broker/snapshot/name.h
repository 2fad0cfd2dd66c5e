/* The rule for snapshots' names. The CLI checks it too, before it spends time on a build. */
#ifndef CC_BROKER_SNAPSHOT_NAME_H
#define CC_BROKER_SNAPSHOT_NAME_H

#include <string.h>

#include "common/error.h"

#define CC_SNAPSHOT_NAME_MAX 64

static inline bool cc_snapshot_name_check(const char *name, cc_error *err) {
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return (len > 0 && len <= CC_SNAPSHOT_NAME_MAX && name[len] == '\0' && name[0] != '.' &&
            name[0] != '-') ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "a snapshot's name is up to %d letters, digits, '_', '.' and '-', and starts "
                   "with neither of the last two",
                   CC_SNAPSHOT_NAME_MAX);
}

#endif
