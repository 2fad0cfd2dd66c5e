#include "guest-init/system.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

#include "common/file.h"

bool cc_mount(const char *type, const char *target, unsigned long flags, const char *options,
              cc_error *err) {
    (void)mkdir(target, 0755);
    return mount(type, target, type, flags, options) == 0 ||
           CC_FAIL_ERRNO(err, "cannot mount %s on %s", type, target);
}

/* pivot_root() refuses to move the initramfs itself, so stand on a bind mount of it. This also
 * leaves the mount underneath without devices or anything else that is mounted later. */
static bool leave_initramfs(cc_error *err) {
    return (mount("/", "/proc", NULL, MS_BIND, NULL) == 0 && chdir("/proc") == 0 &&
            mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0) ||
           CC_FAIL_ERRNO(err, "cannot leave the initramfs");
}

bool cc_standard_descriptors_to_null(cc_error *err) {
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (dup2(null, fd) < 0) {
            return CC_FAIL_ERRNO(err, "cannot open /dev/null");
        }
    }
    if (null > STDERR_FILENO) {
        cc_close(&null);
    }
    return true;
}

bool cc_system_prepare(cc_error *err) {
    const unsigned long inert = MS_NOSUID | MS_NOEXEC;
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || prctl(PR_SET_DUMPABLE, 0) != 0) {
        return CC_FAIL_ERRNO(err, "cannot protect this process");
    }
    return leave_initramfs(err) && cc_mount("devtmpfs", "/dev", inert, NULL, err) &&
           cc_standard_descriptors_to_null(err) && cc_mount("proc", "/proc", inert, NULL, err) &&
           cc_mount("sysfs", "/sys", inert, NULL, err) &&
           cc_mount("configfs", "/sys/kernel/config", inert, NULL, err) &&
           cc_file_write_existing("/proc/sys/kernel/dmesg_restrict", cc_bytes_of_text("1"), err);
}

bool cc_system_set_time(int64_t unix_ms, cc_error *err) {
    struct timespec now = {.tv_sec = unix_ms / 1000, .tv_nsec = unix_ms % 1000 * 1000000};
    return clock_settime(CLOCK_REALTIME, &now) == 0 || CC_FAIL_ERRNO(err, "cannot set the clock");
}
