/* cc-sandbox run: one command in one new sandbox. */
#include <fcntl.h>
#include <signal.h>

#include "common/io.h"
#include "host/cli/command.h"
#include "host/cli/receipt.h"
#include "host/cli/report.h"
#include "host/cli/sandbox_options.h"
#include "host/cli/workspace/workspace.h"

#define COPYING_TIME_S 3600 /* What a sandbox with a workspace gets beyond its command's time. */

static const char help[] =
    "Usage: cc-sandbox run [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "Boots a microVM, attests it, and runs COMMAND in it. Input, output and signals pass through.\n"
    "The exit status is the command's, or 125 if cc-sandbox itself fails or the time is up.\n"
    "\n"
    "  --workspace DIR            copy DIR to /workspace, and get the changes back as a patch\n"
    "  --exclude PATTERN          do not copy the files of DIR with such a name or path\n"
    "  --patch FILE               where the patch goes; default: $CC_HOME/patches/\n"
    "  --apply                    apply the patch without asking\n"
    "  --timeout SECONDS          end the command this long after the sandbox is up\n"
    "  -v, --verbose              show each check of the attestation\n"
    "  --receipt FILE             save the signed receipt when the sandbox has ended\n"
    "  --guest-log FILE           save the guest's kernel log when the command "
    "ends\n" CC_COMMAND_HELP CC_SANDBOX_HELP "\n"
    "Example: cc-sandbox run --tee sim --workspace . --allow registry.npmjs.org -- npm install\n";

enum {
    OPTION_WORKSPACE = CC_OPTION_AFTER_SANDBOX,
    OPTION_EXCLUDE,
    OPTION_PATCH,
    OPTION_APPLY,
    OPTION_GUEST_LOG,
    OPTION_RECEIPT,
};

typedef struct {
    json_t *sandbox;
    cc_command command;
    cc_workspace workspace;
    const char *guest_log;
    const char *receipt;
    bool verbose;
    bool help;
    cc_session session;
} run;

static void run_drop(run *self) {
    cc_session_drop(&self->session);
    cc_workspace_drop(&self->workspace);
    json_decref(self->sandbox);
}

static bool apply_option(run *self, int option, cc_error *err) {
    switch (option) {
    case 'h':
        self->help = true;
        return true;
    case 'v':
        self->verbose = true;
        return true;
    case OPTION_GUEST_LOG:
        self->guest_log = optarg;
        return true;
    case OPTION_RECEIPT:
        self->receipt = optarg;
        return cc_receipt_check_path(optarg, err);
    case OPTION_WORKSPACE:
        self->workspace.folder = optarg;
        return true;
    case OPTION_EXCLUDE:
        return cc_append_text(self->workspace.excluded, optarg, "--exclude", err);
    case OPTION_PATCH:
        self->workspace.patch = optarg;
        return true;
    case OPTION_APPLY:
        self->workspace.apply = true;
        return true;
    default:
        return cc_command_option(&self->command, option, optarg) ||
               cc_sandbox_option(self->sandbox, option, optarg, err);
    }
}

static bool parse(run *self, int argc, char **argv, cc_error *err) {
    static const struct option known[] = {
        CC_SANDBOX_OPTIONS,
        CC_COMMAND_OPTIONS,
        {"workspace", required_argument, NULL, OPTION_WORKSPACE},
        {"exclude", required_argument, NULL, OPTION_EXCLUDE},
        {"patch", required_argument, NULL, OPTION_PATCH},
        {"apply", no_argument, NULL, OPTION_APPLY},
        {"guest-log", required_argument, NULL, OPTION_GUEST_LOG},
        {"receipt", required_argument, NULL, OPTION_RECEIPT},
        {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool read = cc_sandbox_options_new(CC_TIMEOUT_MAX_S, &self->sandbox, err);
    for (int option; read && (option = cc_next_option(argc, argv, "+:e:vh" CC_COMMAND_LETTERS,
                                                      known, err)) != -1;) {
        read = apply_option(self, option, err);
    }
    self->command.words = argv + optind;
    self->command.word_count = argc - optind;
    return read && (self->help || cc_command_check(&self->command, err));
}

/* The time limit moves from the sandbox to the command, so that the changes are not lost with it.
 */
static bool prepare_workspace(run *self, cc_error *err) {
    const cc_workspace *workspace = &self->workspace;
    if (workspace->folder == NULL) {
        return (workspace->patch == NULL && !workspace->apply &&
                json_array_size(workspace->excluded) == 0) ||
               CC_FAIL(err, CC_ERR_USAGE, "--patch, --apply and --exclude need --workspace");
    }
    json_t *timeout = json_object_get(self->sandbox, "timeout");
    if (json_integer_value(timeout) <= CC_TIMEOUT_MAX_S - COPYING_TIME_S) {
        self->command.timeout_s = (unsigned)json_integer_value(timeout);
        (void)json_integer_set(timeout, self->command.timeout_s + COPYING_TIME_S);
    }
    self->command.workdir =
        self->command.workdir == NULL ? CC_WORKSPACE_PATH : self->command.workdir;
    return cc_workspace_pack(&self->workspace, err);
}

static bool save_guest_log(const run *self, cc_error *err) {
    CC_AUTO(cc_buffer) log = {0};
    cc_http_request request = {
        .method = "GET", .path = "/sandboxes/%s/guest-log", .name = self->session.id};
    if (!cc_client_send(self->session.client, &request, cc_collect_body, &log, err)) {
        return false;
    }
    CC_AUTO_CLOSE int fd = open(self->guest_log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return fd < 0 ? CC_FAIL_ERRNO(err, "cannot write %s", self->guest_log)
                  : cc_io_write_all(fd, cc_buffer_bytes(&log), CC_NEVER, err);
}

static bool run_in_workspace(run *self, int *status, cc_error *err) {
    if (!cc_workspace_send(&self->workspace, &self->session, self->command.user, err)) {
        return false;
    }
    bool ran = cc_command_attach(&self->command, &self->session, status, err);
    cc_error later;
    if (cc_workspace_collect(&self->workspace, &self->session, ran ? err : &later)) {
        return ran;
    }
    if (!ran) {
        cc_say("%s", later.message);
    }
    return false;
}

/* Ends the sandbox. Its receipt is saved also if the run has failed, whose error then stands. */
static bool end_session(run *self, bool ran, cc_error *err) {
    CC_AUTO(json_t) *handle = json_incref(self->session.handle);
    cc_session_drop(&self->session);
    cc_error later;
    if (self->receipt == NULL || handle == NULL ||
        cc_receipt_save(cc_json_text(handle, "sandboxID"), self->receipt, ran ? err : &later)) {
        return ran;
    }
    if (!ran) {
        cc_say("%s", later.message);
    }
    return false;
}

static bool execute(run *self, int *status, cc_error *err) {
    /* A sandbox's TERM would give way to the default of a command with a terminal. */
    json_t *variables = json_object_get(self->sandbox, "envVars");
    self->command.variables = json_object_get(variables, "TERM") == NULL ? NULL : variables;
    bool ran = prepare_workspace(self, err) && cc_sandbox_options_finish(self->sandbox, err) &&
               cc_session_open(&self->session, self->sandbox, err) &&
               cc_report_session(&self->session, self->sandbox, self->verbose, err) &&
               (self->workspace.folder == NULL
                    ? cc_command_attach(&self->command, &self->session, status, err)
                    : run_in_workspace(self, status, err)) &&
               (self->guest_log == NULL || save_guest_log(self, err));
    ran = end_session(self, ran, err);
    self->workspace.apply &= ran;
    cc_error later;
    return cc_workspace_offer(&self->workspace, ran ? err : &later) && ran;
}

int cc_command_run(int argc, char **argv) {
    CC_AUTO(run) self = {.workspace = cc_workspace_new()};
    cc_error err;
    int status = 0;
    (void)signal(SIGINT, SIG_DFL); /* A script's background job inherits it ignored. */
    return parse(&self, argc, argv, &err) &&
                   (self.help ? fputs(help, stdout) >= 0 : execute(&self, &status, &err))
               ? status
               : cc_command_failed(&self.command, &err);
}
