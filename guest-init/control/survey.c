#include "guest-init/control/survey.h"

#include <dirent.h>
#include <linux/sockios.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/clock.h"
#include "common/file.h"
#include "guest-init/cgroup.h"
#include "guest-init/control/terminal.h"
#include "guest-init/path_rules.h"
#include "guest-init/supervisor/supervisor.h"

#define TRIES 5
#define TERMINALS_MAX 256
#define DELETED " (deleted)"
#define DRAIN_TIMEOUT_MS 10000
#define SOCKETS_MAX 768 /* CRIU needs a descriptor for each. */

CC_DEFINE_DROP(DIR, closedir)

typedef struct {
    pid_t pid;
    int fd;
} held;

typedef struct {
    pid_t supervisor;
    bool has_path_rules;
    json_t *sockets;
    cc_buffer terminals; /* Each is a `held`. */
} survey;

static void survey_drop(survey *self) {
    json_decref(self->sockets);
    cc_buffer_drop(&self->terminals);
}

static bool leads_to_us(held socket) {
    CC_AUTO_CLOSE int copy = cc_descriptor_of(socket.pid, socket.fd);
    struct ucred peer = {0};
    socklen_t len = sizeof peer;
    return getsockopt(copy, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.pid == getpid();
}

static bool note_socket(survey *self, held socket, ino_t inode, cc_error *err) {
    size_t count = json_array_size(self->sockets);
    if (!leads_to_us(socket)) {
        return true;
    }
    if (count == SOCKETS_MAX) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "the workload holds more than %d streams",
                       SOCKETS_MAX);
    }
    for (size_t i = 0; i < count; i++) {
        if (json_integer_value(json_array_get(self->sockets, i)) == (json_int_t)inode) {
            return true;
        }
    }
    bool first = socket.pid == self->supervisor && socket.fd == CC_SUPERVISOR_STREAMS_FD;
    return json_array_insert_new(self->sockets, first ? 0 : count,
                                 json_integer((json_int_t)inode)) == 0 ||
           CC_FAIL_MEMORY(err);
}

static bool note_terminal(survey *self, held terminal, cc_error *err) {
    return self->terminals.len < TERMINALS_MAX * sizeof terminal
               ? cc_buffer_append(&self->terminals, CC_BYTES_OF(terminal), err)
               : CC_FAIL(err, CC_ERR_CONFLICT, "the workload holds /dev/tty more than %d times",
                         TERMINALS_MAX);
}

/* CRIU makes a deleted folder again with its parents, through links and before the rules hold. */
static bool check_folder(const survey *self, int at, const char *link, cc_error *err) {
    char target[PATH_MAX] = "";
    const size_t len =
        self->has_path_rules ? (size_t)readlinkat(at, link, target, sizeof target - 1) : 0;
    return len >= sizeof target || len < strlen(DELETED) ||
           strcmp(target + len - strlen(DELETED), DELETED) != 0 ||
           CC_FAIL(err, CC_ERR_CONFLICT,
                   "a sandbox with path rules cannot be saved while a process is in %.200s",
                   target);
}

static bool survey_process(survey *self, pid_t pid, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "/proc/%d/fd", pid)) {
        return false;
    }
    CC_AUTO(DIR) *folder = opendir(path.text);
    if (folder != NULL && !(check_folder(self, dirfd(folder), "../cwd", err) &&
                            check_folder(self, dirfd(folder), "../root", err))) {
        return false;
    }
    for (const struct dirent *entry; folder != NULL && (entry = readdir(folder)) != NULL;) {
        struct stat status;
        held found = {pid, (int)strtol(entry->d_name, NULL, 10)};
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) != 0) {
            continue;
        }
        if ((S_ISSOCK(status.st_mode) && !note_socket(self, found, status.st_ino, err)) ||
            (S_ISCHR(status.st_mode) && status.st_rdev == CC_TERMINAL_ALIAS &&
             !note_terminal(self, found, err)) ||
            (S_ISDIR(status.st_mode) && !check_folder(self, dirfd(folder), entry->d_name, err))) {
            return false;
        }
    }
    return true;
}

static bool survey_all(survey *self, cc_error *err) {
    CC_AUTO(cc_buffer) pids = {0};
    bool surveyed = cc_cgroup_processes(&pids, err);
    pid_t pid = 0;
    for (cc_bytes in = cc_buffer_bytes(&pids); surveyed && in.len > 0;) {
        surveyed =
            cc_read_copy(&in, "a pid", sizeof pid, &pid, err) && survey_process(self, pid, err);
    }
    return surveyed;
}

static bool reopen_terminals(cc_bytes in, cc_error *err) {
    for (held next; in.len > 0;) {
        if (!cc_read_copy(&in, "a terminal", sizeof next, &next, err) ||
            !cc_terminal_reopen(next.pid, next.fd, err)) {
            return CC_FAIL(err, CC_ERR_CONFLICT, "a process holds /dev/tty, and %s", err->message);
        }
    }
    return true;
}

/* A stream that is on its way to the supervisor is in no process. */
static bool await_drained(int streams, cc_error *err) {
    for (cc_deadline end = cc_deadline_in(DRAIN_TIMEOUT_MS); cc_deadline_left_ms(end) > 0;) {
        int queued = 0;
        if (ioctl(streams, SIOCOUTQ, &queued) == 0 && queued == 0) {
            return true;
        }
        (void)poll(NULL, 0, 1);
    }
    return CC_FAIL(err, CC_ERR_CONFLICT, "the supervisor takes no calls");
}

bool cc_survey_freeze(const cc_workload *workload, json_t **sockets, cc_error *err) {
    if (!await_drained(workload->streams, err)) {
        return false;
    }
    for (int i = 0; i < TRIES; i++) {
        CC_AUTO(survey) found = {.supervisor = workload->pid,
                                 .has_path_rules = cc_path_rules_exist(),
                                 .sockets = json_array()};
        if (!cc_cgroup_freeze(err) || !survey_all(&found, err)) {
            return false;
        }
        if (found.terminals.len == 0) {
            *sockets = CC_MOVE(found.sockets);
            return true;
        }
        if (!cc_cgroup_thaw(err) || !reopen_terminals(cc_buffer_bytes(&found.terminals), err)) {
            return false;
        }
    }
    return CC_FAIL(err, CC_ERR_CONFLICT, "the workload keeps opening /dev/tty");
}
