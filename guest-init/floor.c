/* The init of the benchmark's floor guest: it answers at once. It is in no release. */
#include <sys/mount.h>
#include <sys/reboot.h>
#include <unistd.h>

#include "guest-init/port.h"

int main(void) {
    if (getpid() != 1) {
        return 2;
    }
    cc_error err;
    int port = -1;
    if (mount("devtmpfs", "/dev", "devtmpfs", 0, NULL) == 0 && cc_port_open(&port, &err) &&
        write(port, "1", 1) == 1) {
        cc_port_linger(port);
    }
    return reboot(RB_AUTOBOOT);
}
