#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "host/launcher/confine/layers.h"

/* Any folder that every host has. Only this mount namespace sees it covered. */
#define STAGE "/tmp"

typedef struct {
    int tree; /* A detached copy of the mount, or -1 if the path does not exist. */
    struct stat status;
} source;

static bool map_id(const char *path, unsigned id, cc_error *err) {
    CC_AUTO(cc_buffer) line = {0};
    return cc_buffer_printf(&line, err, "%u %u 1", id, id) &&
           cc_file_write_existing(path, cc_buffer_bytes(&line), err);
}

static bool map_account(const cc_account *account, cc_error *err) {
    return cc_file_write_existing("/proc/self/setgroups", cc_bytes_of_text("deny"), err) &&
           map_id("/proc/self/gid_map", account->gid, err) &&
           map_id("/proc/self/uid_map", account->uid, err);
}

static bool make_read_only(int tree, const char *path, unsigned flags) {
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
    return mount_setattr(tree, path, flags, &attributes, sizeof attributes) == 0;
}

static bool copy_source(const char *path, source *out, cc_error *err) {
    out->tree = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (out->tree < 0 && errno == ENOENT) {
        return true;
    }
    return (out->tree >= 0 && fstat(out->tree, &out->status) == 0 &&
            make_read_only(out->tree, "", AT_EMPTY_PATH | AT_RECURSIVE)) ||
           CC_FAIL_ERRNO(err, "cannot copy the mount of %s", path);
}

static bool attach(const cc_reach *reach, const source *from, const cc_account *account,
                   cc_error *err) {
    cc_path target;
    if (!cc_path_format(&target, err, STAGE "%s", reach->path)) {
        return false;
    }
    if (access(target.text, F_OK) == 0) {
        return true; /* It lies in a tree that is attached already. */
    }
    cc_path parent = target;
    if (!cc_folder_make(S_ISDIR(from->status.st_mode) ? target.text : dirname(parent.text), 0755,
                        err)) {
        return false;
    }
    /* A node of the program's own works even where the host's is for root alone, as /dev/sev is. */
    if (reach->kind == CC_REACH_DEVICE && S_ISCHR(from->status.st_mode) &&
        mknod(target.text, S_IFCHR | 0600, from->status.st_rdev) == 0) {
        return chown(target.text, account->uid, 0) == 0 ||
               CC_FAIL_ERRNO(err, "cannot hand over %s", reach->path);
    }
    return ((S_ISDIR(from->status.st_mode) || mknod(target.text, S_IFREG, 0) == 0) &&
            move_mount(from->tree, "", AT_FDCWD, target.text, MOVE_MOUNT_F_EMPTY_PATH) == 0) ||
           CC_FAIL_ERRNO(err, "cannot mount %s", reach->path);
}

/* /proc shows only the program, which opens its files through /proc/self/fd. */
static bool enter_stage(cc_error *err) {
    if (mkdir(STAGE "/proc", 0755) != 0 ||
        mount("proc", STAGE "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
              "subset=pid") != 0) {
        return CC_FAIL_ERRNO(err, "cannot mount a new /proc");
    }
    return (chdir(STAGE) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
            umount2(".", MNT_DETACH) == 0 && make_read_only(AT_FDCWD, "/", 0)) ||
           CC_FAIL_ERRNO(err, "cannot change to a new root");
}

/* The process executes a program or exits next, which closes the descriptors. */
bool cc_namespaces_furnish(const cc_confinement *confinement, const cc_account *account,
                           cc_error *err) {
    if (!account->from_root && !map_account(account, err)) {
        return false;
    }
    /* The cgroup namespace comes only now, so that its root is the cgroup just joined. */
    if (unshare(CLONE_NEWCGROUP) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0) {
        return CC_FAIL_ERRNO(err, "cannot use the new namespaces");
    }
    source sources[CC_REACH_MAX] = {{0}};
    for (size_t i = 0; i < confinement->reach_count; i++) {
        if (!copy_source(confinement->reach[i].path, &sources[i], err)) {
            return false;
        }
    }
    (void)umask(022);
    if (mount("tmpfs", STAGE, "tmpfs", MS_NOSUID, "mode=755,size=64k") != 0) {
        return CC_FAIL_ERRNO(err, "cannot mount a new root");
    }
    for (size_t i = 0; i < confinement->reach_count; i++) {
        if (sources[i].tree >= 0 && !attach(&confinement->reach[i], &sources[i], account, err)) {
            return false;
        }
    }
    return enter_stage(err);
}
