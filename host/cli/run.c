/* cc-sandbox run: one command in one new sandbox. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "attestation/measure/tee.h"
#include "common/io.h"
#include "host/cli/forward.h"
#include "host/cli/placement.h"
#include "host/cli/report.h"

#define TIMEOUT_MAX_S (30 * 24 * 3600)

static const char help[] =
    "Usage: cc-sandbox run [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "Boots a microVM, attests it, and runs COMMAND in it. Input, output and signals pass through.\n"
    "The exit status is the command's, or 125 if cc-sandbox itself fails or the time is up.\n"
    "\n"
    "  --secret NAME              give the sandbox this secret, as the variable NAME\n"
    "  -e, --env NAME[=VALUE]     set a variable, or pass on one of yours\n"
    "  -u, --user NAME            default: user; root has power only inside the sandbox\n"
    "  -it                        give the command a terminal\n"
    "  --image NAME               default: busybox\n"
    "  --timeout SECONDS          destroy the sandbox this long after it is up\n"
    "  -v, --verbose              show each check of the attestation\n"
    "  --guest-log FILE           save the guest's kernel log when the command "
    "ends\n" CC_PLACEMENT_HELP "\n"
    "Example: echo hi | cc-sandbox run --tee sim --secret TOKEN -- sh -c 'cat; echo ${#TOKEN}'\n";

enum {
    OPTION_SECRET = CC_OPTION_OWN,
    OPTION_IMAGE,
    OPTION_TIMEOUT,
    OPTION_GUEST_LOG
};

typedef struct {
    json_t *sandbox;
    json_t *start;
    const char *user;
    const char *guest_log;
    bool terminal;
    bool verbose;
    bool help;

    cc_session session;
    cc_forwarder *forwarder;
    bool reader_left; /* Our standard output is a pipe that nobody reads any more. */
} run;

static void run_drop(run *self) {
    cc_session_drop(&self->session);
    json_decref(self->sandbox);
    json_decref(self->start);
}

static bool set_variable(json_t *variables, const char *text, cc_error *err) {
    size_t len = strcspn(text, "=");
    CC_AUTO_FREE char *name = strndup(text, len);
    const char *value = text[len] == '=' ? text + len + 1 : getenv(text);
    return name == NULL ? CC_FAIL_MEMORY(err)
           : value == NULL
               ? CC_FAIL(err, CC_ERR_USAGE, "-e needs NAME=VALUE, or a NAME that is set")
               : cc_set_text(variables, name, value, "a variable", err);
}

static bool append_text(json_t *list, const char *text, const char *what, cc_error *err) {
    return json_array_append_new(list, json_string(text)) == 0 ||
           CC_FAIL(err, CC_ERR_USAGE, "%s must be UTF-8 text", what);
}

static bool apply_option(run *self, int option, cc_error *err) {
    json_t *placement = json_object_get(self->sandbox, "cc");
    self->help |= option == 'h';
    self->terminal |= option == 't';
    self->verbose |= option == 'v';
    switch (option) {
    case 'h':
    case 'i': /* Input always passes through. */
    case 't':
    case 'v':
        return true;
    case 'u':
        self->user = optarg;
        return true;
    case OPTION_GUEST_LOG:
        self->guest_log = optarg;
        return true;
    case 'e':
        return set_variable(json_object_get(self->sandbox, "envVars"), optarg, err);
    case OPTION_SECRET:
        return append_text(json_object_get(placement, "secrets"), optarg, "--secret", err);
    case OPTION_IMAGE:
        return cc_set_text(self->sandbox, "templateID", optarg, "--image", err);
    case OPTION_TIMEOUT:
        return cc_set_number(self->sandbox, "timeout", optarg, "--timeout", TIMEOUT_MAX_S, err);
    default:
        return cc_placement_option(placement, option, optarg, err);
    }
}

static bool describe_command(run *self, int count, char **words, cc_error *err) {
    if (count == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "name a command, as in: cc-sandbox run -- uname -a");
    }
    if (!cc_json_pack(&self->start, err, "{s:{s:[], s:{}}, s:b, s:{s:b}}", "process", "args",
                      "envs", "stdin", true, "cc", "endsAtExit", true)) {
        return false;
    }
    json_t *process = json_object_get(self->start, "process");
    for (int i = 1; i < count; i++) {
        if (!append_text(json_object_get(process, "args"), words[i], "each argument", err)) {
            return false;
        }
    }
    if (self->terminal) {
        bool has_term = json_object_get(json_object_get(self->sandbox, "envVars"), "TERM") != NULL;
        if (json_object_set_new(self->start, "pty",
                                json_pack("{s:o}", "size", cc_terminal_size())) != 0 ||
            (!has_term && !set_variable(json_object_get(process, "envs"), "TERM=xterm", err))) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return cc_set_text(process, "cmd", words[0], "the command", err);
}

static bool parse(run *self, int argc, char **argv, cc_error *err) {
    static const struct option known[] = {
        CC_PLACEMENT_OPTIONS,
        {"secret", required_argument, NULL, OPTION_SECRET},
        {"env", required_argument, NULL, 'e'},
        {"user", required_argument, NULL, 'u'},
        {"image", required_argument, NULL, OPTION_IMAGE},
        {"timeout", required_argument, NULL, OPTION_TIMEOUT},
        {"guest-log", required_argument, NULL, OPTION_GUEST_LOG},
        {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    if (!cc_json_pack(&self->sandbox, err, "{s:i, s:{}, s:{s:[]}}", "timeout", TIMEOUT_MAX_S,
                      "envVars", "cc", "secrets")) {
        return false;
    }
    for (int option; (option = cc_next_option(argc, argv, "+:e:u:itvh", known, err)) != -1;) {
        if (!apply_option(self, option, err)) {
            return false;
        }
    }
    return self->help || (describe_command(self, argc - optind, argv + optind, err) &&
                          cc_placement_finish(json_object_get(self->sandbox, "cc"), err));
}

static bool on_started(void *context, json_int_t pid, cc_error *err) {
    run *self = context;
    return self->forwarder != NULL ||
           cc_forwarder_start(&self->session, pid, self->terminal, &self->forwarder, err);
}

static bool on_output(void *context, int fd, cc_bytes data, cc_error *err) {
    run *self = context;
    if (cc_io_write_all(fd, data, CC_NEVER, err)) {
        return true;
    }
    self->reader_left = err->code == CC_ERR_UNAVAILABLE;
    return CC_FAIL_CONTEXT(err, "the command's output");
}

static bool save_guest_log(const run *self, cc_error *err) {
    CC_AUTO(cc_buffer) log = {0};
    cc_http_request request = {"GET", "/sandboxes/%s/guest-log", .name = self->session.id};
    if (!cc_client_send(self->session.client, &request, cc_collect_body, &log, err)) {
        return false;
    }
    CC_AUTO_CLOSE int fd = open(self->guest_log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return fd < 0 ? CC_FAIL_ERRNO(err, "cannot write %s", self->guest_log)
                  : cc_io_write_all(fd, cc_buffer_bytes(&log), CC_NEVER, err);
}

static bool execute(run *self, int *status, cc_error *err) {
    cc_tee tee;
    if (!cc_tee_parse(cc_json_text(json_object_get(self->sandbox, "cc"), "tee"), &tee, err)) {
        return false;
    }
    if (cc_tee_is_simulated(tee)) { /* Now, since a host can take the secrets and hang up. */
        cc_say("the TEE is simulated: the host can read this sandbox and its secrets");
    }
    CC_AUTO(json_t) *attestation = NULL;
    if (!cc_session_open(&self->session, self->sandbox, err) ||
        !cc_session_attestation(&self->session, &attestation, err)) {
        return false;
    }
    cc_report_sandbox(self->session.handle, attestation, self->verbose);
    cc_listener listener = {on_started, on_output, self};
    bool ran = cc_session_run(&self->session, self->start, self->user, &listener, status, err) &&
               (self->guest_log == NULL || save_guest_log(self, err));
    if (self->forwarder != NULL && !cc_forwarder_finish(CC_MOVE(self->forwarder))) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the command did not get all of its input");
    }
    return ran;
}

int cc_command_run(int argc, char **argv) {
    CC_AUTO(run) self = {0};
    cc_error err;
    int status = 0;
    (void)signal(SIGINT, SIG_DFL); /* A script's background job inherits it ignored. */
    if (parse(&self, argc, argv, &err) &&
        (self.help ? fputs(help, stdout) >= 0 : execute(&self, &status, &err))) {
        return status;
    }
    if (self.reader_left) {
        return 128 + SIGPIPE;
    }
    (void)cc_complain(&err);
    return CC_STATUS_RUN_FAILED;
}
