#include "host/broker/launch/driver.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/file.h"
#include "common/handoff.h"
#include "common/io.h"
#include "common/pipe.h"
#include "common/spawn.h"
#include "common/text.h"
#include "host/link/dial.h"

#define SOCKET_SCHEME "unix:"
#define ENDING_MS 1000 /* From closing its descriptors to having exited. */
#define EXIT_GRACE_MS 5000
#define DUMP_GRACE_MS 120000
#define SIGNAL_GRACE_MS 3000
#define COMPLAINTS_MAX                                                                             \
    65536 /* What the pipe holds. A launcher that says more only blocks itself. */

/* The array ends with NULL, and its strings belong to `list`. */
static char **string_vector(const json_t *list) {
    char **vector = calloc(json_array_size(list) + 1, sizeof *vector);
    for (size_t i = 0; vector != NULL && i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        memcpy(&vector[i], &text, sizeof text); /* posix_spawn() only lacks the const. */
    }
    return vector;
}

static bool command_line(const cc_spec *spec, bool leased, json_t **out, cc_error *err) {
    cc_path program;
    if (!cc_path_beside_program("cc-launch", &program, err)) {
        return false;
    }
    if (spec->via == NULL) {
        return cc_json_pack(out, err, "[s s* s*]", program.text,
                            spec->dump == NULL ? NULL : "--dump", spec->dump);
    }
    /* The owner typed it as a shell command. Nothing else is put into it. A launcher on another
     * host cannot dial this one, so a cc-launch here holds the lease for it. */
    return cc_json_pack(out, err, "[s* s* ss s+]", leased ? program.text : NULL,
                        leased ? "--bridge" : NULL, "/bin/sh", "-c", spec->via, " cc-launch");
}

static bool spawn(const cc_spec *spec, bool leased, int link, cc_launcher *out, cc_error *err) {
    CC_AUTO(json_t) *words = NULL;
    if (!command_line(spec, leased, &words, err)) {
        return false;
    }
    CC_AUTO_FREE char **argv = string_vector(words);
    CC_AUTO_FREE char **environment = string_vector(spec->launcher_environment);
    if (argv == NULL || environment == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    CC_AUTO_CLOSE int reader = -1;
    CC_AUTO_CLOSE int writer = -1;
    pid_t pid = 0;
    if (!cc_pipe(0, &reader, &writer, err) || !cc_io_set_nonblocking(reader, err) ||
        !cc_spawn_detached(argv, spec->launcher_environment == NULL ? environ : environment,
                           spec->launcher_cwd == NULL ? "/" : spec->launcher_cwd,
                           (int[]){link, link, writer}, &pid, err)) {
        return false;
    }
    *out = (cc_launcher){pid, pidfd_open(pid, 0), CC_MOVE_FD(reader),
                         spec->dump == NULL ? EXIT_GRACE_MS : DUMP_GRACE_MS};
    return true;
}

bool cc_launcher_start(const cc_spec *spec, const cc_lease *lease, int *link, cc_launcher *out,
                       cc_error *err) {
    CC_AUTO_CLOSE int far_end = -1;
    bool leased = lease->seconds > 0;
    bool served =
        spec->via != NULL && strncmp(spec->via, SOCKET_SCHEME "/", strlen(SOCKET_SCHEME "/")) == 0;
    return (served ? cc_dial_path(spec->via + strlen(SOCKET_SCHEME), link, err) ||
                         CC_FAIL(err, CC_ERR_UNAVAILABLE, "%s: %s", spec->via, err->message)
                   : cc_socket_pair(SOCK_STREAM, link, &far_end, err)) &&
           (!leased || cc_lease_grant(*link, lease, cc_deadline_in(0), err)) &&
           (served || spawn(spec, leased, far_end, out, err));
}

void cc_launcher_adopt(int link, cc_launcher *out) {
    struct ucred peer = {0};
    socklen_t len = sizeof peer;
    (void)getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &len);
    *out = (cc_launcher){0, pidfd_open(peer.pid, 0), -1, EXIT_GRACE_MS};
}

bool cc_launcher_has_ended(const cc_launcher *launcher) {
    cc_error ignored;
    return launcher->exited >= 0 &&
           cc_io_wait(launcher->exited, POLLIN, cc_deadline_in(ENDING_MS), &ignored);
}

static void *reap(void *pid) {
    (void)TEMP_FAILURE_RETRY(waitpid((pid_t)(intptr_t)pid, NULL, 0));
    return NULL;
}

void cc_launcher_leave(cc_launcher *launcher) {
    pthread_t thread;
    void *pid = (void *)(intptr_t)launcher->pid; // NOLINT(performance-no-int-to-ptr)
    if (launcher->pid != 0 && pthread_create(&thread, NULL, reap, pid) == 0) {
        (void)pthread_detach(thread);
    }
    cc_close(&launcher->complaints);
    cc_close(&launcher->exited);
    launcher->pid = 0;
}

static void read_last_line(int fd, char *said, size_t size) {
    char text[COMPLAINTS_MAX + 1];
    ssize_t len = read(fd, text, COMPLAINTS_MAX);
    while (len > 0 && (text[len - 1] == '\n' || text[len - 1] == '\r')) {
        len--;
    }
    text[len < 0 ? 0 : len] = '\0';
    const char *line = strrchr(text, '\n');
    (void)snprintf(said, size, "%.*s", (int)size - 1, line == NULL ? text : line + 1);
    cc_text_clean(said);
}

static void send_signal(const cc_launcher *launcher, int number) {
    if (launcher->pid != 0) {
        (void)kill(-launcher->pid, number);
    } else {
        (void)pidfd_send_signal(launcher->exited, number, NULL, 0);
    }
}

void cc_launcher_stop(cc_launcher *launcher, char *said, size_t size) {
    said[0] = '\0';
    if (launcher->pid == 0 && launcher->exited < 0) {
        return;
    }
    cc_error ignored;
    if (!cc_io_wait(launcher->exited, POLLIN, cc_deadline_in(launcher->grace_ms), &ignored)) {
        send_signal(launcher, SIGTERM);
        if (!cc_io_wait(launcher->exited, POLLIN, cc_deadline_in(SIGNAL_GRACE_MS), &ignored)) {
            send_signal(launcher, SIGKILL);
        }
    }
    if (launcher->pid != 0) {
        (void)TEMP_FAILURE_RETRY(waitpid(launcher->pid, NULL, 0));
        read_last_line(launcher->complaints, said, size);
    }
    cc_close(&launcher->complaints);
    cc_close(&launcher->exited);
    launcher->pid = 0;
}
