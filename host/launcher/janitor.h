/* A small process that removes a folder when the launcher is done with it, or has been killed. */
#ifndef CC_HOST_LAUNCHER_JANITOR_H
#define CC_HOST_LAUNCHER_JANITOR_H

#include "common/file.h"

/* `CC_AUTO(cc_janitor) janitor = {0};` has no folder. */
typedef struct {
    pid_t pid;
    int lifeline;
    cc_path folder;
} cc_janitor;

/* Makes a folder (or a cgroup) of a new name in `parent`. After a failure, drop the janitor. */
CC_MUST_USE bool cc_janitor_make_folder(cc_janitor *janitor, const char *parent, mode_t mode,
                                        cc_error *err);

/* Returns when the folder is gone. */
void cc_janitor_drop(cc_janitor *janitor);

#endif
