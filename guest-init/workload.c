#include "guest-init/workload.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "common/file.h"
#include "common/handoff.h"
#include "common/io.h"
#include "guest-init/rootfs.h"
#include "guest-init/supervisor/supervisor.h"
#include "guest-init/system.h"

/* The workload's ids 0 to 65535 are these in the guest, where they own nothing else. */
#define FIRST_ID 100000
#define ID_MAP "0 100000 65536"
#define HOSTNAME "sandbox"

static bool raise_loopback(cc_error *err) {
    CC_AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    return (fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &request) == 0) ||
           CC_FAIL_ERRNO(err, "cannot raise the loopback interface");
}

/* CRIU can save the workload only if all that it holds is its own: so the socket to cc-init is made
 * in its network namespace, and it takes its own session and /dev/null. */
static bool send_stream_socket(int setup, int *own_end, cc_error *err) {
    CC_AUTO_CLOSE int other_end = -1;
    return cc_socket_pair(SOCK_SEQPACKET, own_end, &other_end, err) &&
           cc_handoff_send(setup, 0, other_end, CC_NEVER, err);
}

/* In the child. `setup` says when its ids are mapped. Returns only if it failed. */
static bool become_supervisor(int setup, cc_error *err) {
    CC_AUTO_CLOSE int streams = -1;
    uint8_t go = 0;
    if (!send_stream_socket(setup, &streams, err) ||
        !cc_io_read_exact(setup, &go, sizeof go, CC_NEVER, err)) {
        return false;
    }
    if (setgroups(0, NULL) != 0 || setresgid(0, 0, 0) != 0 || setresuid(0, 0, 0) != 0 ||
        setsid() < 0 || sethostname(HOSTNAME, strlen(HOSTNAME)) != 0) {
        return CC_FAIL_ERRNO(err, "cannot become the workload's root");
    }
    if (!cc_rootfs_enter(err) || !cc_standard_descriptors_to_null(err) || !raise_loopback(err)) {
        return false;
    }
    /* execve() drops the copy of cc-init's memory, and every descriptor but these four. Without
     * CAP_NET_ADMIN, the workload cannot change the network that cc-init gave it. */
    if (prctl(PR_CAPBSET_DROP, CAP_NET_ADMIN) == 0 &&
        dup2(streams, CC_SUPERVISOR_STREAMS_FD) == CC_SUPERVISOR_STREAMS_FD &&
        close_range(CC_SUPERVISOR_STREAMS_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0) {
        (void)execve(CC_ROOTFS_SUPERVISOR, (char *[]){"cc-supervisor", NULL}, (char *[]){NULL});
    }
    return CC_FAIL_ERRNO(err, "cannot run the supervisor");
}

static bool prepare_child(pid_t child, const cc_verity_image *image, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "/proc/%d/uid_map", child) ||
        !cc_file_write_existing(path.text, cc_bytes_of_text(ID_MAP), err) ||
        !cc_path_format(&path, err, "/proc/%d/gid_map", child) ||
        !cc_file_write_existing(path.text, cc_bytes_of_text(ID_MAP), err) ||
        !cc_path_format(&path, err, "/proc/%d/ns/user", child)) {
        return false;
    }
    CC_AUTO_CLOSE int user_namespace = open(path.text, O_RDONLY | O_CLOEXEC);
    return user_namespace < 0 ? CC_FAIL_ERRNO(err, "cannot open %s", path.text)
                              : cc_rootfs_assemble(image, user_namespace, FIRST_ID, err);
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

bool cc_workload_start(const cc_verity_image *image, cc_workload *out, cc_error *err) {
    CC_AUTO_CLOSE int streams = -1;
    CC_AUTO_CLOSE int setup = -1;
    CC_AUTO_CLOSE int child_setup = -1;
    CC_AUTO_CLOSE int pidfd = -1;
    if (!cc_socket_pair(SOCK_STREAM, &setup, &child_setup, err)) {
        return false;
    }
    long child = syscall(SYS_clone,
                         CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                             CLONE_NEWCGROUP | CLONE_PIDFD | SIGCHLD,
                         NULL, &pidfd, NULL, 0);
    if (child < 0) {
        return CC_FAIL_ERRNO(err, "cannot create the workload's namespaces");
    }
    if (child == 0) {
        (void)become_supervisor(child_setup, err);
        (void)cc_io_try_write(child_setup, cc_bytes_of_text(err->message));
        _exit(1);
    }
    cc_close(&child_setup);
    uint8_t tag = 0;
    if (!cc_handoff_receive(setup, &tag, &streams, err) ||
        !prepare_child((pid_t)child, image, err) || !await_exec(setup, err)) {
        return false;
    }
    if (shutdown(streams, SHUT_RD) != 0) {
        return CC_FAIL_ERRNO(err, "cannot make the supervisor's socket one-way");
    }
    *out = (cc_workload){.pidfd = CC_MOVE_FD(pidfd), .streams = CC_MOVE_FD(streams)};
    return true;
}
