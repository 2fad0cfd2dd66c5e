/* What a program of the operator's prints. No shell is involved. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/pipe.h"
#include "common/spawn.h"
#include "host/broker/secrets/sources/kind.h"

#define WORDS_MAX 64

static bool check(json_t *source, cc_error *err) {
    json_t *argv = NULL;
    return cc_json_unpack(source, "the source", err, "{s:o !}", "argv", &argv) &&
           ((cc_is_text_list(argv, WORDS_MAX) &&
             json_string_value(json_array_get(argv, 0))[0] == '/') ||
            CC_FAIL(err, CC_ERR_USAGE, "a command is up to %d words, the first an absolute path",
                    WORDS_MAX));
}

static bool check_no_credential(const char *credential, cc_error *err) {
    return credential[0] == '\0' ||
           CC_FAIL(err, CC_ERR_USAGE, "a secret that comes from a command takes no value");
}

/* posix_spawn() changes no string, whatever its prototype says. */
static void lend_strings(const json_t *list, char *out[WORDS_MAX + 1]) {
    for (size_t i = 0; i <= WORDS_MAX; i++) {
        const char *text = json_string_value(json_array_get(list, i));
        memcpy(&out[i], &text, sizeof text);
    }
}

/* Its standard error is dropped: it might quote the value. */
static bool start(const cc_source_request *request, int *output, pid_t *pid, cc_error *err) {
    const cc_subject *subject = request->subject;
    CC_AUTO(json_t) *variables = NULL;
    CC_AUTO_CLOSE int writer = -1;
    CC_AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0) {
        return CC_FAIL_ERRNO(err, "cannot open /dev/null");
    }
    if (!cc_pipe(0, output, &writer, err) ||
        !cc_json_pack(&variables, err, "[s+, s+, s+, s+, s+, s+]",
                      "PATH=", getenv("PATH") ?: "/usr/bin:/bin", "HOME=", getenv("HOME") ?: "/",
                      "CC_SECRET=", request->record->name, "CC_TENANT=", subject->tenant,
                      "CC_USER=", subject->user, "CC_SANDBOX=", subject->sandbox ?: "")) {
        return false;
    }
    char *argv[WORDS_MAX + 1];
    char *environment[WORDS_MAX + 1];
    lend_strings(json_object_get(request->source, "argv"), argv);
    lend_strings(variables, environment);
    return cc_spawn_detached(argv, environment, "/", (int[]){null, writer, null}, pid, err);
}

/* Nothing of its process group outlives this. */
static bool collect(pid_t pid, int output, cc_buffer *value, cc_error *err) {
    cc_deadline deadline = cc_deadline_in(CC_SOURCE_TIMEOUT_MS);
    CC_AUTO_CLOSE int ended = pidfd_open(pid, 0);
    bool finished = (ended >= 0 || CC_FAIL_ERRNO(err, "cannot watch it")) &&
                    cc_io_read_all(output, CC_SECRET_VALUE_MAX + 2, deadline, value, err) &&
                    cc_io_wait(ended, POLLIN, deadline, err);
    (void)kill(-pid, SIGKILL);
    int status = -1;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    if (!finished) {
        return CC_FAIL_CONTEXT(err, "the command has %d s to print %zu bytes at most",
                               CC_SOURCE_TIMEOUT_MS / 1000, CC_SECRET_VALUE_MAX);
    }
    return status == 0 || CC_FAIL(err, CC_ERR_UNAVAILABLE, "the command ended with %s %d",
                                  WIFEXITED(status) ? "status" : "signal",
                                  WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

static bool fetch(const cc_source_request *request, cc_buffer *value, time_t *expires_at,
                  cc_error *err) {
    *expires_at = 0;
    CC_AUTO_CLOSE int output = -1;
    pid_t pid = 0;
    if (!start(request, &output, &pid, err) || !collect(pid, output, value, err)) {
        return false;
    }
    if (strlen(cc_buffer_text(value)) != value->len) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the command printed a NUL byte");
    }
    while (value->len > 0 && strchr("\r\n", value->data[value->len - 1]) != NULL) {
        cc_buffer_set_len(value, value->len - 1);
    }
    return true;
}

const cc_source_kind cc_source_command = {
    .type = "command", .check = check, .check_credential = check_no_credential, .fetch = fetch};
