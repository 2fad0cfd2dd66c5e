#include "guest-init/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/io.h"

/* clang-format off */
static const int refused_calls[] = {
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_open_tree, SYS_move_mount, SYS_mount_setattr,
    SYS_fsopen, SYS_fspick, SYS_fsconfig, SYS_fsmount, SYS_setns, SYS_open_by_handle_at, SYS_syslog,
};
static const unsigned namespace_flags[] = {
    CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC, CLONE_NEWUTS,
    CLONE_NEWCGROUP, CLONE_NEWTIME,
};
/* clang-format on */

static bool refuse_flag(scmp_filter_ctx filter, int call, unsigned flag) {
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, flag, flag)) == 0;
}

static bool add_rules(scmp_filter_ctx filter) {
    /* The flags of clone3() are out of a filter's sight. On ENOSYS, glibc uses clone(). */
    bool added = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_clone3, 0) == 0;
    for (size_t i = 0; i < CC_COUNT(refused_calls); i++) {
        added = added && seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), refused_calls[i], 0) == 0;
    }
    for (size_t i = 0; i < CC_COUNT(namespace_flags); i++) {
        unsigned flag = namespace_flags[i];
        added =
            added && refuse_flag(filter, SYS_unshare, flag) && refuse_flag(filter, SYS_clone, flag);
    }
    return added;
}

bool cc_filter_compile(cc_buffer *out, cc_error *err) {
    CC_AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool made = filter != NULL && add_rules(filter) && seccomp_export_bpf(filter, file) == 0 &&
                lseek(file, 0, SEEK_SET) == 0;
    seccomp_release(filter);
    return made
               ? cc_io_read_all(file, BPF_MAXINSNS * sizeof(struct sock_filter), CC_NEVER, out, err)
               : CC_FAIL(err, CC_ERR_INTERNAL, "cannot compile the seccomp filter");
}

bool cc_filter_apply(const cc_buffer *program, cc_error *err) {
    struct sock_fprog loaded = {(unsigned short)(program->len / sizeof(struct sock_filter)),
                                (void *)program->data};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &loaded) == 0 ||
           CC_FAIL_ERRNO(err, "cannot apply the seccomp filter");
}
