/* Usage: host-without FEATURE,... PROGRAM [ARGUMENT...]
 * Runs a program as if the kernel lacked some of namespaces, landlock, seccomp and tmpfile. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int failed = argc < 3 || filter == NULL;
    if (!failed && strstr(argv[1], "namespaces") != NULL) {
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                   SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWNS, CLONE_NEWNS));
    }
    if (!failed && strstr(argv[1], "landlock") != NULL) {
        failed |=
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset), 0);
    }
    if (!failed && strstr(argv[1], "seccomp") != NULL) {
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(seccomp), 0) |
                  seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(prctl), 1,
                                   SCMP_A0(SCMP_CMP_EQ, PR_SET_SECCOMP, 0));
    }
    if (!failed && strstr(argv[1], "tmpfile") != NULL) {
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(openat), 1,
                                   SCMP_A2(SCMP_CMP_MASKED_EQ, O_TMPFILE, O_TMPFILE));
    }
    if (!failed && seccomp_load(filter) == 0) {
        (void)execv(argv[2], argv + 2);
    }
    perror("host-without");
    seccomp_release(filter);
    return 1;
}
