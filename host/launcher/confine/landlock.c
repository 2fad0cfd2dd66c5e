#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "host/launcher/confine/layers.h"

/* What Linux added after the headers of Debian 12 (userspace-api/landlock.rst). */
#define ACCESS_FS_TRUNCATE (UINT64_C(1) << 14)  /* ABI 3 */
#define ACCESS_NET_TCP UINT64_C(3)              /* ABI 4: bind and connect */
#define ACCESS_FS_IOCTL_DEV (UINT64_C(1) << 15) /* ABI 5 */
#define SCOPE_SOCKETS_AND_SIGNALS UINT64_C(3)   /* ABI 6 */

typedef struct {
    uint64_t handled_access_fs;
    uint64_t handled_access_net;
    uint64_t scoped;
} ruleset_attributes;

static ruleset_attributes deny_everything(long abi) {
    uint64_t first = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
    return (ruleset_attributes){
        .handled_access_fs = first | (abi >= 2 ? LANDLOCK_ACCESS_FS_REFER : 0) |
                             (abi >= 3 ? ACCESS_FS_TRUNCATE : 0) |
                             (abi >= 5 ? ACCESS_FS_IOCTL_DEV : 0),
        .handled_access_net = abi >= 4 ? ACCESS_NET_TCP : 0,
        .scoped = abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0,
    };
}

static bool allow(int ruleset, int fd, uint64_t access, cc_error *err) {
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 ||
           CC_FAIL_ERRNO(err, "cannot add a Landlock rule");
}

static bool allow_reach(int ruleset, const cc_reach *reach, uint64_t handled, cc_error *err) {
    CC_AUTO_CLOSE int fd = open(reach->path, O_PATH | O_CLOEXEC);
    if (fd < 0 || reach->kind == CC_REACH_SOCKETS) {
        return true; /* These rights do not cover connecting to a socket. */
    }
    uint64_t access = reach->kind == CC_REACH_DEVICE
                          ? LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_FS_IOCTL_DEV
                          : LANDLOCK_ACCESS_FS_EXECUTE;
    return allow(ruleset, fd, (access | LANDLOCK_ACCESS_FS_READ_FILE) & handled, err);
}

bool cc_landlock_apply(const cc_confinement *confinement, cc_error *err) {
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi < 0) {
        return CC_FAIL_ERRNO(err, "this kernel does not offer Landlock; add it to lsm=");
    }
    ruleset_attributes denied = deny_everything(abi);
    CC_AUTO_CLOSE int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &denied, sizeof denied, 0);
    if (ruleset < 0) {
        return CC_FAIL_ERRNO(err, "cannot make a Landlock ruleset");
    }
    for (size_t i = 0; i < confinement->reach_count; i++) {
        if (!allow_reach(ruleset, &confinement->reach[i], denied.handled_access_fs, err)) {
            return false;
        }
    }
    for (int fd = 0; fd < CC_CONFINE_FDS_MAX; fd++) {
        struct stat status;
        uint64_t access = LANDLOCK_ACCESS_FS_READ_FILE;
        if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR) {
            access |= LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_FS_TRUNCATE;
        }
        if (confinement->fds[fd] >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
            !allow(ruleset, fd, access & denied.handled_access_fs, err)) {
            return false;
        }
    }
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 ||
           CC_FAIL_ERRNO(err, "cannot apply the Landlock ruleset");
}
