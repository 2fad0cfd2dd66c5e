#include "host/broker/launch/driver.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "common/file.h"
#include "common/io.h"
#include "common/pipe.h"
#include "common/spawn.h"
#include "common/text.h"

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

static bool command_line(const cc_spec *spec, json_t **out, cc_error *err) {
    if (spec->via != NULL) {
        /* The owner typed it as a shell command. Nothing else is put into it. */
        return cc_json_pack(out, err, "[ss, s+]", "/bin/sh", "-c", spec->via, " cc-launch");
    }
    cc_path program;
    return cc_path_beside_program("cc-launch", &program, err) &&
           cc_json_pack(out, err, "[s s* s*]", program.text, spec->dump == NULL ? NULL : "--dump",
                        spec->dump);
}

bool cc_launcher_start(const cc_spec *spec, int link, cc_launcher *out, cc_error *err) {
    CC_AUTO(json_t) *words = NULL;
    if (!command_line(spec, &words, err)) {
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
    *out =
        (cc_launcher){pid, CC_MOVE_FD(reader), spec->dump == NULL ? EXIT_GRACE_MS : DUMP_GRACE_MS};
    return true;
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

void cc_launcher_stop(cc_launcher *launcher, char *said, size_t size) {
    said[0] = '\0';
    if (launcher->pid == 0) {
        return;
    }
    cc_error ignored;
    CC_AUTO_CLOSE int exited = pidfd_open(launcher->pid, 0);
    if (!cc_io_wait(exited, POLLIN, cc_deadline_in(launcher->grace_ms), &ignored)) {
        (void)kill(-launcher->pid, SIGTERM);
        if (!cc_io_wait(exited, POLLIN, cc_deadline_in(SIGNAL_GRACE_MS), &ignored)) {
            (void)kill(-launcher->pid, SIGKILL);
        }
    }
    (void)TEMP_FAILURE_RETRY(waitpid(launcher->pid, NULL, 0));
    read_last_line(launcher->complaints, said, size);
    cc_close(&launcher->complaints);
    launcher->pid = 0;
}
