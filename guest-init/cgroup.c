#include "guest-init/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "common/clock.h"
#include "common/file.h"
#include "guest-init/system.h"

#define ROOT "/sys/fs/cgroup"
#define MIB ((uint64_t)1 << 20)
#define WORKLOAD_MIN (8 * MIB)
#define TASKS_PER_MIB 2
#define TASKS_MAX 16384 /* Half of the kernel's process ids. */
#define LENT_MIB_AND_TASKS 16
#define FILE_MAX ((size_t)1 << 20)
#define FREEZE_TIMEOUT_MS 30000

static bool set(const char *path, uint64_t value, cc_error *err) {
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, value);
    return cc_file_write_existing(path, cc_bytes_of_text(text), err);
}

bool cc_cgroup_create(uint64_t kept_bytes, cc_error *err) {
    struct sysinfo system = {0};
    (void)sysinfo(&system);
    uint64_t kept = kept_bytes + 16 * MIB + system.totalram / 32;
    uint64_t memory = system.freeram > kept + WORKLOAD_MIN ? system.freeram - kept : WORKLOAD_MIN;
    uint64_t tasks = system.totalram / MIB * TASKS_PER_MIB;
    /* With the cpu controller, all of the workload's tasks weigh as much as one of cc-init's. */
    return cc_mount("cgroup2", ROOT, MS_NOSUID | MS_NOEXEC, NULL, err) &&
           cc_file_write_existing(ROOT "/cgroup.subtree_control",
                                  cc_bytes_of_text("+cpu +memory +pids"), err) &&
           (mkdir(CC_CGROUP, 0755) == 0 || CC_FAIL_ERRNO(err, "cannot make a cgroup")) &&
           set(CC_CGROUP "/memory.max", memory, err) &&
           set(CC_CGROUP "/pids.max", tasks < TASKS_MAX ? tasks : TASKS_MAX, err);
}

pid_t cc_cgroup_fork(bool inside, uint64_t flags, int *pidfd) {
    CC_AUTO_CLOSE int folder = open(inside ? CC_CGROUP : ROOT, O_PATH | O_CLOEXEC);
    int made = -1;
    struct clone_args arguments = {.flags = flags | CLONE_PIDFD | CLONE_INTO_CGROUP,
                                   .pidfd = (uintptr_t)&made,
                                   .exit_signal = SIGCHLD,
                                   .cgroup = (unsigned)folder};
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    *pidfd = pid > 0 ? made : -1;
    return pid;
}

bool cc_cgroup_lend_room(bool lent, cc_error *err) {
    int64_t change = lent ? LENT_MIB_AND_TASKS : -LENT_MIB_AND_TASKS;
    int64_t memory = 0;
    int64_t tasks = 0;
    return cc_cgroup_number("memory.max", NULL, &memory, err) &&
           cc_cgroup_number("pids.max", NULL, &tasks, err) &&
           set(CC_CGROUP "/memory.max", (uint64_t)(memory + change * (int64_t)MIB), err) &&
           set(CC_CGROUP "/pids.max", (uint64_t)(tasks + change), err);
}

bool cc_cgroup_release(pid_t pid, cc_error *err) {
    return set(ROOT "/cgroup.procs", (uint64_t)pid, err);
}

bool cc_cgroup_number(const char *file, const char *key, int64_t *out, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) text = {0};
    char label[32];
    (void)snprintf(label, sizeof label, key == NULL ? "\n" : "\n%s ", key);
    if (!cc_path_format(&path, err, CC_CGROUP "/%s", file) || !cc_buffer_printf(&text, err, "\n") ||
        !cc_file_read(path.text, FILE_MAX, &text, err)) {
        return false;
    }
    const char *line = strstr(cc_buffer_text(&text), label);
    if (line == NULL) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "%s lacks a number", file);
    }
    *out = strtoll(line + strlen(label), NULL, 10);
    return true;
}

bool cc_cgroup_processes(cc_buffer *out, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_file_read(CC_CGROUP "/cgroup.procs", FILE_MAX, &text, err)) {
        return false;
    }
    char *rest = (char *)text.data;
    for (pid_t pid = 0; rest != NULL && (pid = (pid_t)strtol(rest, &rest, 10)) > 0;) {
        if (!cc_buffer_append(out, CC_BYTES_OF(pid), err)) {
            return false;
        }
    }
    return true;
}

bool cc_cgroup_freeze(cc_error *err) {
    if (!set(CC_CGROUP "/cgroup.freeze", 1, err)) {
        return false;
    }
    for (cc_deadline end = cc_deadline_in(FREEZE_TIMEOUT_MS); cc_deadline_left_ms(end) > 0;) {
        int64_t frozen = 0;
        if (!cc_cgroup_number("cgroup.events", "frozen", &frozen, err)) {
            return false;
        }
        if (frozen == 1) {
            return true;
        }
        (void)poll(NULL, 0, 2);
    }
    return CC_FAIL(err, CC_ERR_CONFLICT, "a process did not stop within %d s",
                   FREEZE_TIMEOUT_MS / 1000);
}

bool cc_cgroup_thaw(cc_error *err) {
    return set(CC_CGROUP "/cgroup.freeze", 0, err);
}
