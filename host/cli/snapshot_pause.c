#include "host/cli/cli.h"

int cc_command_pause(int argc, char **argv) {
    (void)argc;
    cc_say("%s is not built yet", argv[0]);
    return CC_STATUS_FAILED;
}

int cc_command_resume(int argc, char **argv) {
    (void)argc;
    cc_say("%s is not built yet", argv[0]);
    return CC_STATUS_FAILED;
}

int cc_command_fork(int argc, char **argv) {
    (void)argc;
    cc_say("%s is not built yet", argv[0]);
    return CC_STATUS_FAILED;
}
