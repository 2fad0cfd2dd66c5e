#include "guest-init/workload.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/file.h"
#include "common/handoff.h"
#include "common/io.h"
#include "guest-init/cgroup.h"
#include "guest-init/filter.h"
#include "guest-init/rootfs.h"
#include "guest-init/supervisor/supervisor.h"
#include "guest-init/system.h"

#define ID_MAP "0 100000 65536"
#define HOSTNAME "sandbox"
#define OPEN_FILES_MAX 65536

/* The workload's root has no capability over this namespace, so anyone may use the low ports. */
static bool enter_network(cc_error *err) {
    CC_AUTO_CLOSE int fd =
        unshare(CLONE_NEWNET) == 0 ? socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) != 0) {
        return CC_FAIL_ERRNO(err, "cannot make the workload's network");
    }
    return cc_file_write_existing("/proc/sys/net/ipv4/ip_unprivileged_port_start",
                                  cc_bytes_of_text("0"), err);
}

/* In the child. `setup` says when its ids are mapped. Returns only if it failed. */
static bool become_supervisor(int setup, int streams, const cc_buffer *filter, cc_error *err) {
    uint8_t go = 0;
    if (!cc_io_read_exact(setup, &go, sizeof go, CC_NEVER, err)) {
        return false;
    }
    /* CRIU can save it only if its session and its /dev/null are its own. */
    if (syscall(SYS_setgroups, 0, NULL) != 0 || syscall(SYS_setresgid, 0, 0, 0) != 0 ||
        syscall(SYS_setresuid, 0, 0, 0) != 0 || setsid() < 0 ||
        sethostname(HOSTNAME, strlen(HOSTNAME)) != 0) {
        return CC_FAIL_ERRNO(err, "cannot become the workload's root");
    }
    if (!cc_rootfs_enter(err) || !cc_standard_descriptors_to_null(err) ||
        !cc_filter_apply(filter, err)) {
        return false;
    }
    /* execve() drops the copy of cc-init's memory, and every descriptor but these four. */
    if (prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) == 0 && prctl(PR_CAPBSET_DROP, CAP_NET_ADMIN) == 0 &&
        dup2(streams, CC_SUPERVISOR_STREAMS_FD) == CC_SUPERVISOR_STREAMS_FD &&
        close_range(CC_SUPERVISOR_STREAMS_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0) {
        (void)execve("/.cc" CC_ROOTFS_SUPERVISOR, (char *[]){"cc-supervisor", NULL},
                     (char *[]){NULL});
    }
    return CC_FAIL_ERRNO(err, "cannot run the supervisor");
}

static bool limit_child(pid_t child, cc_error *err) {
    cc_path path;
    int64_t tasks = 0;
    if (!cc_path_format(&path, err, "/proc/%d/uid_map", child) ||
        !cc_file_write_existing(path.text, cc_bytes_of_text(ID_MAP), err) ||
        !cc_path_format(&path, err, "/proc/%d/gid_map", child) ||
        !cc_file_write_existing(path.text, cc_bytes_of_text(ID_MAP), err) ||
        !cc_cgroup_number("pids.max", NULL, &tasks, err)) {
        return false;
    }
    /* One user's fork bomb leaves the supervisor room for the command that ends it. */
    rlim_t each = (rlim_t)(tasks - tasks / 8);
    return (prlimit(child, RLIMIT_NPROC, &(struct rlimit){each, each}, NULL) == 0 &&
            prlimit(child, RLIMIT_NOFILE, &(struct rlimit){1024, OPEN_FILES_MAX}, NULL) == 0) ||
           CC_FAIL_ERRNO(err, "cannot set the workload's limits");
}

static bool mount_root(pid_t child, json_t *verity, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "/proc/%d/ns/user", child)) {
        return false;
    }
    CC_AUTO_CLOSE int user_namespace = open(path.text, O_RDONLY | O_CLOEXEC);
    return user_namespace < 0
               ? CC_FAIL_ERRNO(err, "cannot open %s", path.text)
               : cc_rootfs_prepare(verity, user_namespace, err) && cc_rootfs_mount(err);
}

/* Lets the child go on. Its end of `setup` closes at execve(), or carries why it got no further. */
static bool await_exec(int setup, cc_error *err) {
    CC_AUTO(cc_buffer) failure = {0};
    if (!cc_io_write_all(setup, cc_bytes_of_text("g"), CC_NEVER, err) ||
        !cc_io_read_all(setup, sizeof err->message, CC_NEVER, &failure, err)) {
        return false;
    }
    return failure.len == 0 || CC_FAIL(err, CC_ERR_SYSTEM, "%s", cc_buffer_text(&failure));
}

bool cc_workload_socket(int *ours, int *theirs, cc_error *err) {
    return cc_socket_pair(SOCK_SEQPACKET, ours, theirs, err) &&
           (shutdown(*ours, SHUT_RD) == 0 ||
            CC_FAIL_ERRNO(err, "cannot make the supervisor's socket one-way"));
}

/* With `verity`, it is the first, whose user namespace is needed to mount the image. */
static bool start(json_t *verity, cc_workload *out, cc_error *err) {
    CC_AUTO(cc_workload) workload = CC_NO_WORKLOAD;
    CC_AUTO(cc_buffer) filter = {0};
    CC_AUTO_CLOSE int streams = -1;
    CC_AUTO_CLOSE int setup = -1;
    CC_AUTO_CLOSE int child_setup = -1;
    if (!cc_filter_compile(&filter, err) || !cc_workload_socket(&workload.streams, &streams, err) ||
        !cc_socket_pair(SOCK_STREAM, &setup, &child_setup, err)) {
        return false;
    }
    workload.pid = cc_cgroup_fork(true, CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS,
                                  &workload.pidfd);
    if (workload.pid < 0) {
        return CC_FAIL_ERRNO(err, "cannot create the workload's namespaces");
    }
    if (workload.pid == 0) {
        (void)become_supervisor(child_setup, streams, &filter, err);
        (void)cc_io_try_write(child_setup, cc_bytes_of_text(err->message));
        _exit(1);
    }
    cc_close(&child_setup);
    if (!limit_child(workload.pid, err) ||
        (verity != NULL && !mount_root(workload.pid, verity, err)) || !await_exec(setup, err)) {
        return false;
    }
    *out = workload;
    /* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): its cleanup reads it. */
    workload = CC_NO_WORKLOAD;
    return true;
}

bool cc_workload_boot(json_t *disks, cc_scratch *scratch, cc_workload *out, cc_error *err) {
    json_t *root = NULL;
    json_t *description = NULL;
    if (!cc_json_unpack(disks, "the disks", err, "{s:o, s:o !}", "root", &root, "scratch",
                        &description)) {
        return false;
    }
    if (!cc_scratch_open(description, scratch, err) || !cc_scratch_mount(err)) {
        return CC_FAIL_CONTEXT(err, "the scratch disk");
    }
    return enter_network(err) && cc_cgroup_create(scratch->blocks * CC_SCRATCH_TAG_SIZE, err) &&
           start(root, out, err);
}

bool cc_workload_start(cc_workload *out, cc_error *err) {
    return start(NULL, out, err);
}

void cc_workload_drop(cc_workload *workload) {
    siginfo_t ended;
    /* A namespace's pid 1 can be reaped only when all the others are gone. */
    if (syscall(SYS_pidfd_send_signal, workload->pidfd, SIGKILL, NULL, 0) == 0) {
        (void)waitid(P_PIDFD, (id_t)workload->pidfd, &ended, WEXITED);
    }
    cc_close(&workload->pidfd);
    cc_close(&workload->streams);
}
