/* QEMU's command line. It names no file, only descriptors, so it is the same on every host. */
#ifndef CC_HOST_LAUNCHER_QEMU_COMMAND_H
#define CC_HOST_LAUNCHER_QEMU_COMMAND_H

#include "host/launcher/plan.h"

#define CC_QEMU_ARGS_MAX 80

enum {
    CC_QEMU_FD_CHANNEL = 3,
    CC_QEMU_FD_MONITOR,
    CC_QEMU_FD_UART,
    CC_QEMU_FD_SCRATCH,
    CC_QEMU_FD_FILES, /* And the next four, by role. */
};

/* `CC_AUTO(cc_qemu_command) command = {0};` is empty. NULL follows the arguments. */
typedef struct {
    char *argv[CC_QEMU_ARGS_MAX + 1];
    size_t count;
    bool failed;
} cc_qemu_command;

CC_MUST_USE bool cc_qemu_command_build(cc_qemu_command *command, const char *program,
                                       const cc_plan *plan, cc_error *err);
void cc_qemu_command_drop(cc_qemu_command *command);

#endif
