#include "host/cli/cli.h"

int cc_command_login(int argc, char **argv) {
    (void)argc;
    cc_say("%s is not built yet", argv[0]);
    return CC_STATUS_FAILED;
}

int cc_command_logout(int argc, char **argv) {
    (void)argc;
    cc_say("%s is not built yet", argv[0]);
    return CC_STATUS_FAILED;
}
