#include "guest-init/rootfs.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/cleanup.h"
#include "guest-init/system.h"

#define IMAGE "/image"
#define LAYER "/layer"
#define ROOT "/workload"

static bool mount_image(int user_namespace, cc_error *err) {
    if (mkdir(IMAGE, 0755) != 0 ||
        mount(CC_VERITY_DEVICE, IMAGE, "squashfs", MS_RDONLY | MS_NODEV, NULL) != 0) {
        return CC_FAIL_ERRNO(err, "the root disk is not the image that the broker named");
    }
    struct mount_attr mapping = {.attr_set = MOUNT_ATTR_IDMAP,
                                 .userns_fd = (unsigned)user_namespace};
    CC_AUTO_CLOSE int tree = open_tree(AT_FDCWD, IMAGE, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return (tree >= 0 && mount_setattr(tree, "", AT_EMPTY_PATH, &mapping, sizeof mapping) == 0 &&
            move_mount(tree, "", AT_FDCWD, IMAGE, MOVE_MOUNT_F_EMPTY_PATH) == 0) ||
           CC_FAIL_ERRNO(err, "cannot map the image's owners");
}

bool cc_rootfs_assemble(const cc_verity_image *image, int user_namespace, unsigned root_id,
                        cc_error *err) {
    if (!cc_verity_open(image, err) || !mount_image(user_namespace, err) ||
        !cc_mount("tmpfs", LAYER, MS_NODEV, "mode=0700,size=50%", err)) {
        return false;
    }
    if (mkdir(LAYER "/upper", 0755) != 0 || chown(LAYER "/upper", root_id, root_id) != 0 ||
        mkdir(LAYER "/work", 0700) != 0) {
        return CC_FAIL_ERRNO(err, "cannot make the writable layer");
    }
    /* nodev, which the workload cannot undo: a device node in the image opens nothing. */
    return cc_mount("overlay", ROOT, MS_NODEV,
                    "lowerdir=" IMAGE ",upperdir=" LAYER "/upper,workdir=" LAYER "/work", err);
}

static bool bind_file(const char *source, const char *target, cc_error *err) {
    (void)mknod(target, S_IFREG, 0);
    return mount(source, target, NULL, MS_BIND, NULL) == 0 ||
           CC_FAIL_ERRNO(err, "cannot bind %s", source);
}

static bool fill_dev(cc_error *err) {
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    static const char *const links[][2] = {
        {"/proc/self/fd", "dev/fd"},       {"/proc/self/fd/0", "dev/stdin"},
        {"/proc/self/fd/1", "dev/stdout"}, {"/proc/self/fd/2", "dev/stderr"},
        {"pts/ptmx", "dev/ptmx"},
    };
    if (!cc_mount("tmpfs", "dev", MS_NOSUID, "mode=0755,size=64k", err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(devices); i++) {
        if (!bind_file(devices[i], devices[i] + 1, err)) {
            return false;
        }
    }
    for (size_t i = 0; i < CC_COUNT(links); i++) {
        if (symlink(links[i][0], links[i][1]) != 0) {
            return CC_FAIL_ERRNO(err, "cannot create /%s", links[i][1]);
        }
    }
    return cc_mount("devpts", "dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0620", err) &&
           cc_mount("tmpfs", "dev/shm", MS_NOSUID | MS_NODEV, "size=25%", err);
}

bool cc_rootfs_enter(cc_error *err) {
    /* Mounts inherited from a more privileged namespace are locked, and pivot_root() refuses a
     * locked one. A bind mount of it keeps the locked flags and can be moved. */
    if (unshare(CLONE_NEWNS) != 0 || mount(ROOT, ROOT, NULL, MS_BIND, NULL) != 0 ||
        chdir(ROOT) != 0) {
        return CC_FAIL_ERRNO(err, "cannot take a mount namespace");
    }
    if (!cc_mount("proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL, err) || !fill_dev(err) ||
        !cc_mount("tmpfs", ".cc", MS_NOSUID, "mode=0755,size=4k", err) ||
        !bind_file("/supervisor", "." CC_ROOTFS_SUPERVISOR, err)) {
        return false;
    }
    return (syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
            chdir("/") == 0) ||
           CC_FAIL_ERRNO(err, "cannot enter the workload's root");
}
