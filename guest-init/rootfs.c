#include "guest-init/rootfs.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "guest-init/system.h"
#include "guest-init/verity.h"

#define IMAGE_DISK "/dev/vda"
#define IMAGE "/image"
#define DEVICES "/devices"
#define TERMINALS "/dev/pts"            /* CRIU expects its own there. */
#define SHARED_MEMORY CC_SCRATCH "/shm" /* On the disk, so that it is saved with it. */

const cc_lent_mount cc_lent_mounts[CC_LENT_MOUNT_COUNT] = {
    {CC_ROOTFS_GIVEN, "/.cc"},
    {DEVICES, "/dev"},
    {TERMINALS, "/dev/pts"},
    {SHARED_MEMORY, "/dev/shm"},
};

static bool mount_image(json_t *verity, int user_namespace, cc_error *err) {
    if (!cc_verity_mount(IMAGE_DISK, verity, CC_MAPPED_IMAGE, IMAGE, err)) {
        return CC_FAIL_CONTEXT(err, "the root disk is not the image that the broker named");
    }
    struct mount_attr mapping = {.attr_set = MOUNT_ATTR_IDMAP,
                                 .userns_fd = (unsigned)user_namespace};
    CC_AUTO_CLOSE int tree = open_tree(AT_FDCWD, IMAGE, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return (tree >= 0 && mount_setattr(tree, "", AT_EMPTY_PATH, &mapping, sizeof mapping) == 0 &&
            move_mount(tree, "", AT_FDCWD, IMAGE, MOVE_MOUNT_F_EMPTY_PATH) == 0) ||
           CC_FAIL_ERRNO(err, "cannot map the image's owners");
}

/* These belong to the guest's root, so the workload's cannot change them. */
static bool make_devices(cc_error *err) {
    /* Linux, Documentation/admin-guide/devices.txt. */
    static const struct {
        const char *name;
        unsigned major, minor;
    } devices[] = {{"null", 1, 3},   {"zero", 1, 5},    {"full", 1, 7},
                   {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};
    static const char *const links[][2] = {
        {"/proc/self/fd", "fd"},       {"/proc/self/fd/0", "stdin"}, {"/proc/self/fd/1", "stdout"},
        {"/proc/self/fd/2", "stderr"}, {"pts/ptmx", "ptmx"},
    };
    (void)mkdir(DEVICES, 0755);
    CC_AUTO_CLOSE int folder = open(DEVICES, O_PATH | O_CLOEXEC);
    bool made = mkdirat(folder, "pts", 0755) == 0 && mkdirat(folder, "shm", 0755) == 0;
    for (size_t i = 0; made && i < CC_COUNT(devices); i++) {
        dev_t number = makedev(devices[i].major, devices[i].minor);
        made = mknodat(folder, devices[i].name, S_IFCHR, number) == 0 &&
               fchmodat(folder, devices[i].name, 0666, 0) == 0;
    }
    for (size_t i = 0; made && i < CC_COUNT(links); i++) {
        made = symlinkat(links[i][0], folder, links[i][1]) == 0;
    }
    return made || CC_FAIL_ERRNO(err, "cannot make the workload's devices");
}

static bool make_given(cc_error *err) {
    return (mkdir(CC_ROOTFS_GIVEN, 0755) == 0 &&
            rename(CC_ROOTFS_SUPERVISOR, CC_ROOTFS_GIVEN CC_ROOTFS_SUPERVISOR) == 0 &&
            mknod(CC_ROOTFS_GIVEN CC_ROOTFS_EMPTY_FILE, S_IFREG | 0444, 0) == 0 &&
            mkdir(CC_ROOTFS_GIVEN CC_ROOTFS_EMPTY_FOLDER, 0555) == 0) ||
           CC_FAIL_ERRNO(err, "cannot make " CC_ROOTFS_GIVEN);
}

bool cc_rootfs_prepare(json_t *verity, int user_namespace, cc_error *err) {
    /* The workload's group 5 is tty. */
    return mount_image(verity, user_namespace, err) && make_devices(err) && make_given(err) &&
           cc_mount("devpts", TERMINALS, MS_NOSUID | MS_NOEXEC,
                    "ptmxmode=0666,mode=0620,gid=100005", err);
}

/* Whatever else is there goes, such as a link by which an image would lead a mount astray. */
static bool ensure_folder(const char *path, mode_t mode, cc_error *err) {
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        return true;
    }
    (void)unlink(path);
    return (mkdir(path, 0) == 0 && chown(path, CC_WORKLOAD_ROOT_ID, CC_WORKLOAD_ROOT_ID) == 0 &&
            chmod(path, mode) == 0) ||
           CC_FAIL_ERRNO(err, "cannot make %s", path);
}

bool cc_rootfs_mount(cc_error *err) {
    /* nodev, which the workload cannot undo: a device node in the image opens nothing. */
    return ensure_folder(CC_SCRATCH "/upper", 0755, err) &&
           ensure_folder(CC_SCRATCH "/work", 0700, err) &&
           ensure_folder(SHARED_MEMORY, 01777, err) &&
           cc_mount("overlay", CC_ROOTFS, MS_NODEV,
                    "lowerdir=" IMAGE ",upperdir=" CC_SCRATCH "/upper,workdir=" CC_SCRATCH
                    "/work,redirect_dir=on,xino=on",
                    err) &&
           ensure_folder(CC_ROOTFS "/proc", 0555, err) &&
           ensure_folder(CC_ROOTFS "/dev", 0755, err) && ensure_folder(CC_ROOTFS "/.cc", 0755, err);
}

bool cc_rootfs_unmount(cc_error *err) {
    return umount2(CC_ROOTFS, MNT_DETACH) == 0 ||
           CC_FAIL_ERRNO(err, "cannot unmount the workload's root");
}

bool cc_rootfs_forget_shared_memory(cc_error *err) {
    char aside[] = CC_SCRATCH "/too-deep-XXXXXX"; /* For a tree that no path reaches the end of. */
    return (cc_folder_remove(SHARED_MEMORY, err) ||
            (mkdtemp(aside) != NULL && rename(SHARED_MEMORY, aside) == 0)) &&
           ensure_folder(SHARED_MEMORY, 01777, err);
}

bool cc_rootfs_enter(cc_error *err) {
    /* Mounts inherited from a more privileged namespace are locked, and pivot_root() refuses a
     * locked one. A bind mount of it keeps the locked flags and can be moved. */
    if (unshare(CLONE_NEWNS) != 0 || mount(CC_ROOTFS, CC_ROOTFS, NULL, MS_BIND, NULL) != 0 ||
        chdir(CC_ROOTFS) != 0) {
        return CC_FAIL_ERRNO(err, "cannot take a mount namespace");
    }
    for (size_t i = 0; i < CC_LENT_MOUNT_COUNT; i++) {
        const cc_lent_mount *lent = &cc_lent_mounts[i];
        if (mount(lent->source, lent->target + 1, NULL, MS_BIND, NULL) != 0) {
            return CC_FAIL_ERRNO(err, "cannot mount %s", lent->target);
        }
    }
    return cc_mount("proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL, err) &&
           ((syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
             chdir("/") == 0) ||
            CC_FAIL_ERRNO(err, "cannot enter the workload's root"));
}
