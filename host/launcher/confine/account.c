#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "host/launcher/confine/layers.h"

bool cc_account_choose(cc_account *out, cc_error *err) {
    if (geteuid() != 0) {
        *out = (cc_account){.uid = geteuid(), .gid = getegid()};
        return true;
    }
    const char *setting = getenv("CC_QEMU_USER");
    const char *name = setting != NULL && setting[0] != '\0' ? setting : "nobody";
    const struct passwd *user = getpwnam(name);
    if (user == NULL || user->pw_uid == 0 || user->pw_gid == 0) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "QEMU cannot run as '%s': set CC_QEMU_USER to a user that exists and is "
                       "not root",
                       name);
    }
    *out = (cc_account){.from_root = true, .uid = user->pw_uid, .gid = user->pw_gid};
    return true;
}

/* Keeps the groups, such as kvm, through which the devices and sockets in reach are used. */
static bool set_groups(const cc_confinement *confinement) {
    gid_t groups[CC_REACH_MAX];
    size_t count = 0;
    for (size_t i = 0; i < confinement->reach_count; i++) {
        const cc_reach *reach = &confinement->reach[i];
        struct stat status;
        if (reach->kind != CC_REACH_CODE && stat(reach->path, &status) == 0 && status.st_gid != 0) {
            groups[count++] = status.st_gid;
        }
    }
    return setgroups(count, groups) == 0;
}

bool cc_account_assume(const cc_account *account, const cc_confinement *confinement,
                       cc_protection_state *state, cc_error *err) {
    /* This ends at the first number past the last capability, or at once without CAP_SETPCAP. */
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++) {
    }
    *state = (cc_protection_state){.applied = true};
    if (account->from_root &&
        (!set_groups(confinement) || setresgid(account->gid, account->gid, account->gid) != 0 ||
         setresuid(account->uid, account->uid, account->uid) != 0)) {
        /* As in a container that has only the one user. */
        cc_error_set_errno(err, "QEMU is root without capabilities: cannot become user %u",
                           account->uid);
        cc_protection_set_unavailable(state, err->message);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capset, &header, none) == 0 ||
           CC_FAIL_ERRNO(err, "cannot give up capabilities");
}
