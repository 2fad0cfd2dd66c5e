/* What each further idle sandbox costs the broker and the launcher, beside what its QEMU takes. */
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "host/cli/bench.h"
#include "host/home/home.h"

#define SANDBOXES 8
#define PROC_FILE_MAX 65536

CC_DEFINE_DROP(glob_t, globfree)

typedef struct {
    double broker_kib;
    double launchers_kib;
    double vms_kib;
} usage;

static bool add_field(pid_t pid, const char *file, const char *field, double *kib, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_path_format(&path, err, "/proc/%d/%s", pid, file) ||
        !cc_file_read(path.text, PROC_FILE_MAX, &text, err)) {
        return false;
    }
    const char *line = strstr(cc_buffer_text(&text), field);
    *kib += line == NULL ? 0 : strtod(line + strlen(field), NULL);
    return line != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, "%s has no size", path.text);
}

/* Launchers share their libraries, so each counts for its proportion. */
static bool add_process(pid_t pid, usage *total, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) name = {0};
    return cc_path_format(&path, err, "/proc/%d/comm", pid) &&
           cc_file_read(path.text, PROC_FILE_MAX, &name, err) &&
           (strncmp(cc_buffer_text(&name), "qemu", strlen("qemu")) == 0
                ? add_field(pid, "status", "\nVmRSS:", &total->vms_kib, err)
                : add_field(pid, "smaps_rollup", "\nPss:", &total->launchers_kib, err));
}

/* Appends the ids of a process's children, with a space after each. */
static bool list_children(pid_t pid, cc_buffer *ids, cc_error *err) {
    cc_path pattern;
    glob_t storage = {0};
    CC_AUTO(glob_t) *threads = &storage;
    if (!cc_path_format(&pattern, err, "/proc/%d/task/*/children", pid)) {
        return false;
    }
    (void)glob(pattern.text, 0, NULL, threads);
    for (size_t i = 0; i < threads->gl_pathc; i++) {
        (void)!cc_file_read(threads->gl_pathv[i], PROC_FILE_MAX, ids, err); /* It may have ended. */
    }
    return true;
}

static bool measure(pid_t broker, usage *total, cc_error *err) {
    CC_AUTO(cc_buffer) ids = {0};
    if (!add_field(broker, "status", "\nVmRSS:", &total->broker_kib, err) ||
        !list_children(broker, &ids, err)) {
        return false;
    }
    while (ids.len > 0) {
        const char *text = cc_buffer_text(&ids);
        pid_t pid = (pid_t)strtol(text, NULL, 10);
        size_t len = strcspn(text, " ");
        cc_buffer_consume(&ids, len + (text[len] == ' '));
        if (!add_process(pid, total, err) || !list_children(pid, &ids, err)) {
            return false;
        }
    }
    return true;
}

static bool find_broker(const char *home, pid_t *pid, cc_error *err) {
    CC_AUTO(cc_home_socket) place = {.folder = -1};
    CC_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct ucred peer = {0};
    socklen_t len = sizeof peer;
    if (!cc_home_socket_open(home, &place, err)) {
        return false;
    }
    if (connect(fd, (struct sockaddr *)&place.address, sizeof place.address) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) != 0) {
        return CC_FAIL_ERRNO(err, "cannot find the broker's process");
    }
    *pid = peer.pid;
    return true;
}

bool cc_bench_broker_kib(const cc_bench *bench, double *kib, cc_error *err) {
    pid_t broker = 0;
    *kib = 0;
    return find_broker(cc_client_home(bench->client), &broker, err) &&
           add_field(broker, "status", "\nVmRSS:", kib, err);
}

typedef struct {
    cc_session each[1 + SANDBOXES];
} sessions;

static void sessions_drop(sessions *self) {
    for (size_t i = 0; i < CC_COUNT(self->each); i++) {
        cc_session_drop(&self->each[i]);
    }
}

bool cc_bench_idle_memory(const cc_bench *bench, json_t **result, cc_error *err) {
    CC_AUTO(sessions) open = {0};
    usage first = {0};
    usage all = {0};
    pid_t broker = 0;
    if (!find_broker(cc_client_home(bench->client), &broker, err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(open.each); i++) {
        CC_AUTO(json_t) *request = NULL;
        CC_AUTO(cc_buffer) output = {0};
        if (!cc_bench_request(bench, false, &request, err) ||
            !cc_session_open(&open.each[i], request, err) ||
            !cc_session_capture(&open.each[i], "echo up", &output, NULL, err) ||
            (i == 0 && !measure(broker, &first, err))) {
            return false;
        }
    }
    if (!measure(broker, &all, err)) {
        return false;
    }
    const double scale = 1024.0 / 1e6 / SANDBOXES;
    double broker_mb = (all.broker_kib - first.broker_kib) * scale;
    double launcher_mb = (all.launchers_kib - first.launchers_kib) * scale;
    double vm_mb = (all.vms_kib - first.vms_kib) * scale;
    return cc_json_pack(result, err, "{s:f, s:f, s:f, s:f, s:o}", "mb", broker_mb + launcher_mb,
                        "broker_mb", broker_mb, "launcher_mb", launcher_mb, "vm_mb", vm_mb,
                        "summary",
                        json_sprintf("%.2f MB for each idle sandbox (broker %.2f, launcher %.2f), "
                                     "beside %.0f MB for its QEMU",
                                     broker_mb + launcher_mb, broker_mb, launcher_mb, vm_mb));
}
