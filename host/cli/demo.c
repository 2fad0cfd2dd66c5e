#include "host/cli/cli.h"

int cc_command_demo(int argc, char **argv) {
    (void)argc;
    cc_say("%s is not built yet", argv[0]);
    return CC_STATUS_FAILED;
}
