#include "host/launcher/confine/confine.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/pipe.h"
#include "host/launcher/confine/layers.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
#define SETUP_TIMEOUT_MS 60000
#define REAP_POLL_MS 2

typedef enum {
    OUTCOME_FAILED,
    OUTCOME_NO_NAMESPACES,
    OUTCOME_EXECUTING
} outcome;

/* The child sends one before it executes the program, and one if it fails. */
typedef struct {
    outcome outcome;
    cc_error cause;
    cc_protection_state protections[CC_PROTECTION_COUNT];
} report;

typedef struct {
    const cc_confinement *confinement;
    cc_account account;
    bool namespaces;
    int cgroup_procs; /* Or -1. */
    report report;
} attempt;

static void record(report *result, cc_protection protection, bool applied, const cc_error *cause) {
    result->protections[protection] = (cc_protection_state){.applied = true};
    if (!applied) {
        cc_protection_set_unavailable(&result->protections[protection], cause->message);
    }
}

/* Moves everything out of the way first, since a source may sit in another's place. */
static bool place_descriptors(const int fds[CC_CONFINE_FDS_MAX], cc_error *err) {
    int moved[CC_CONFINE_FDS_MAX];
    for (int n = 0; n < CC_CONFINE_FDS_MAX; n++) {
        moved[n] = fds[n] < 0 ? -1 : fcntl(fds[n], F_DUPFD_CLOEXEC, CC_CONFINE_FDS_MAX);
        if (fds[n] >= 0 && moved[n] < 0) {
            return CC_FAIL_ERRNO(err, "cannot copy a descriptor");
        }
    }
    if (close_range(0, ~0U, CLOSE_RANGE_CLOEXEC) != 0) {
        return CC_FAIL_ERRNO(err, "cannot close descriptors (this needs Linux 5.11)");
    }
    for (int n = 0; n < CC_CONFINE_FDS_MAX; n++) {
        if (moved[n] >= 0 && dup2(moved[n], n) < 0) {
            return CC_FAIL_ERRNO(err, "cannot copy a descriptor");
        }
    }
    return true;
}

/* Comes after the change of user, which would clear the parent-death signal. */
static bool detach(cc_error *err) {
    sigset_t none;
    (void)sigemptyset(&none);
    return (setsid() >= 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0 &&
            setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0 && chdir("/") == 0 &&
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0) ||
           CC_FAIL_ERRNO(err, "cannot prepare the process");
}

static outcome confine_self(attempt *child) {
    const cc_confinement *confinement = child->confinement;
    report *result = &child->report;
    cc_error *err = &result->cause;
    if (child->cgroup_procs >= 0) {
        bool joined = write(child->cgroup_procs, "0", 1) == 1 ||
                      CC_FAIL_ERRNO(err, "cannot move a process into the new cgroup");
        record(result, CC_PROTECTION_CGROUP, joined, err);
    }
    if (child->namespaces && !cc_namespaces_furnish(confinement, &child->account, err)) {
        return OUTCOME_NO_NAMESPACES;
    }
    if (!cc_account_assume(&child->account, confinement,
                           &result->protections[CC_PROTECTION_UNPRIVILEGED], err) ||
        !detach(err) || !place_descriptors(confinement->fds, err)) {
        return OUTCOME_FAILED;
    }
    record(result, CC_PROTECTION_LANDLOCK, cc_landlock_apply(confinement, err), err);
    bool filtered = cc_seccomp_apply(confinement, err);
    record(result, CC_PROTECTION_SECCOMP, filtered, err);
    cc_error_set(err, CC_ERR_UNAVAILABLE, "it takes either namespaces or seccomp");
    record(result, CC_PROTECTION_NO_NETWORK, filtered || child->namespaces, err);
    return OUTCOME_EXECUTING;
}

static _Noreturn void run_child(attempt *child, int pipe_end) {
    int reports = fcntl(pipe_end, F_DUPFD_CLOEXEC, CC_CONFINE_FDS_MAX);
    report *result = &child->report;
    result->outcome = confine_self(child);
    /* The write fails if the parent died before the parent-death signal was set. */
    if (write(reports, result, sizeof *result) == sizeof *result &&
        result->outcome == OUTCOME_EXECUTING) {
        char *const *argv = child->confinement->argv;
        (void)execve(argv[0], argv, (char *const[]){NULL});
        cc_error_set_errno(&result->cause, "cannot run %s", argv[0]);
        result->outcome = OUTCOME_FAILED;
        (void)!write(reports, result, sizeof *result);
    }
    _exit(1);
}

/* Leaves the child's last report in `child`. */
static bool try_start(cc_confined *process, attempt *child, cc_error *err) {
    CC_AUTO_CLOSE int reader = -1;
    CC_AUTO_CLOSE int writer = -1;
    if (!cc_pipe(0, &reader, &writer, err)) {
        return false;
    }
    /* Root stays in its user namespace, where it can change to another user and make devices. */
    long flags =
        !child->namespaces ? 0 : NAMESPACES | (child->account.from_root ? 0 : CLONE_NEWUSER);
    pid_t pid = (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, 0L);
    if (pid < 0) {
        cc_error_set_errno(&child->report.cause,
                           child->namespaces ? "cannot make namespaces" : "cannot start a process");
        child->report.outcome = child->namespaces ? OUTCOME_NO_NAMESPACES : OUTCOME_FAILED;
        return true;
    }
    if (pid == 0) {
        cc_close(&reader);
        run_child(child, writer);
    }
    process->pid = pid;
    cc_close(&writer);
    cc_deadline deadline = cc_deadline_in(SETUP_TIMEOUT_MS);
    size_t got = 0;
    return (cc_io_read_exact(reader, &child->report, sizeof child->report, deadline, err) &&
            cc_io_read_some(reader, &child->report, sizeof child->report, deadline, &got, err)) ||
           CC_FAIL_CONTEXT(err, "the process for %s", child->confinement->argv[0]);
}

/* Neither seccomp nor these Landlock rules can tell one socket's path from another's. */
static bool check_without_namespaces(const cc_confinement *confinement, const cc_error *cause,
                                     cc_error *err) {
    const char *sockets = cc_confinement_sockets(confinement);
    return sockets == NULL ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE,
                   "QEMU needs the socket in %s, and only namespaces keep it from this host's "
                   "other sockets; allow unprivileged user namespaces, or run cc-launch as root "
                   "outside a container (%s)",
                   sockets, cause->message);
}

bool cc_confined_start(cc_confined *process, const cc_confinement *confinement, cc_error *err) {
    _Static_assert(sizeof(report) <= PIPE_BUF, "a report must arrive in one piece");
    attempt child = {.confinement = confinement, .namespaces = true};
    if (!cc_account_choose(&child.account, err)) {
        return false;
    }
    CC_AUTO_CLOSE int procs = -1;
    cc_error cause;
    if (!cc_cgroup_make(&process->cgroup, &confinement->limits, &procs, &cause)) {
        record(&child.report, CC_PROTECTION_CGROUP, false, &cause);
        cc_janitor_drop(&process->cgroup);
    }
    child.cgroup_procs = procs;
    if (!try_start(process, &child, err)) {
        return false;
    }
    child.namespaces = child.report.outcome != OUTCOME_NO_NAMESPACES;
    record(&child.report, CC_PROTECTION_NAMESPACES, child.namespaces, &child.report.cause);
    if (!child.namespaces) {
        (void)cc_confined_wait(process, cc_deadline_in(0));
        if (!check_without_namespaces(confinement, &child.report.cause, err) ||
            !try_start(process, &child, err)) {
            return false;
        }
    }
    if (child.report.outcome != OUTCOME_EXECUTING) {
        *err = child.report.cause;
        return false;
    }
    for (size_t i = 0; i < CC_PROTECTION_COUNT; i++) {
        process->protections[i] = child.report.protections[i];
    }
    return true;
}

int cc_confined_wait(cc_confined *process, cc_deadline deadline) {
    int status = 0;
    while (process->pid > 0 && waitpid(process->pid, &status, WNOHANG) == 0) {
        if (cc_deadline_left_ms(deadline) == 0) {
            (void)kill(process->pid, SIGKILL);
            (void)waitpid(process->pid, &status, 0);
            break;
        }
        (void)poll(NULL, 0, REAP_POLL_MS);
    }
    process->pid = 0;
    return status;
}

void cc_confined_drop(cc_confined *process) {
    (void)cc_confined_wait(process, cc_deadline_in(0));
    cc_janitor_drop(&process->cgroup);
}
