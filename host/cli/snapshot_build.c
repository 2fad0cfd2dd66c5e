/* cc-sandbox image build: runs set-up commands in a sandbox, and keeps it as a sealed template. */
#include <string.h>

#include "common/file.h"
#include "common/io.h"
#include "host/broker/snapshot/name.h"
#include "host/cli/sandbox_options.h"
#include "host/cli/session.h"
#include "host/cli/snapshot.h"

#define SCRIPT_MAX ((size_t)100 << 10) /* It is one argument to the shell. */
#define DEFAULT_TIMEOUT_S 3600

static const char help[] =
    "Usage: cc-sandbox image build NAME [OPTION]...\n"
    "Runs set-up commands in a new sandbox, in order, and keeps its files as a sealed template\n"
    "for --image NAME. Hosts cannot read it. `cc-sandbox snapshot` lists and removes it.\n"
    "\n"
    "  --run COMMAND              a step, for sh -e\n"
    "  --file SCRIPT              a step, from a file\n"
    "  -u, --user NAME            who runs the steps\n"
    "  --processes                keep what is still running too, such as a server\n"
    "  --timeout SECONDS          for all steps (3600)\n"
    "  --json                     print the snapshot, not just its id\n"
    "The sandbox, whose --image may be another template. Its variables, secrets and path rules "
    "are\n"
    "kept, and what it may reach is not:\n" CC_SANDBOX_HELP "\n"
    "Example: cc-sandbox image build tools --run 'mkdir src' --run 'git init src'\n";

enum {
    OPTION_RUN = CC_OPTION_AFTER_SANDBOX,
    OPTION_FILE,
    OPTION_PROCESSES,
    OPTION_JSON,
};

typedef struct {
    const char *name;
    const char *user;
    bool processes;
    bool as_json;
    json_t *sandbox;
    json_t *steps;
} build;

static void build_drop(build *self) {
    json_decref(self->sandbox);
    json_decref(self->steps);
}

static bool add_script(build *self, const char *path, cc_error *err) {
    CC_AUTO(cc_buffer) script = {0};
    return cc_file_read(path, SCRIPT_MAX, &script, err) &&
           (strlen(cc_buffer_text(&script)) == script.len ||
            CC_FAIL(err, CC_ERR_USAGE, "%s has a NUL byte, so it is not a script", path)) &&
           cc_append_text(self->steps, cc_buffer_text(&script), path, err);
}

static bool apply_option(build *self, int option, cc_error *err) {
    switch (option) {
    case OPTION_RUN:
        return cc_append_text(self->steps, optarg, "--run", err);
    case OPTION_FILE:
        return add_script(self, optarg, err);
    case 'u':
        self->user = optarg;
        return true;
    case OPTION_PROCESSES:
        self->processes = true;
        return true;
    case OPTION_JSON:
        self->as_json = true;
        return true;
    default:
        return cc_sandbox_option(self->sandbox, option, optarg, err);
    }
}

static bool parse(build *self, int argc, char **argv, cc_error *err) {
    static const struct option known[] = {
        CC_SANDBOX_OPTIONS,
        {"run", required_argument, NULL, OPTION_RUN},
        {"file", required_argument, NULL, OPTION_FILE},
        {"user", required_argument, NULL, 'u'},
        {"processes", no_argument, NULL, OPTION_PROCESSES},
        {"json", no_argument, NULL, OPTION_JSON},
        {0},
    };
    self->steps = json_array();
    if (!cc_sandbox_options_new(DEFAULT_TIMEOUT_S, &self->sandbox, err)) {
        return false;
    }
    for (int option; (option = cc_next_option(argc, argv, ":e:u:", known, err)) != -1;) {
        if (!apply_option(self, option, err)) {
            return false;
        }
    }
    if (argc - optind != 1 || json_array_size(self->steps) == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "usage: cc-sandbox image build NAME --run COMMAND...");
    }
    self->name = argv[optind];
    return cc_snapshot_name_check(self->name, err) && cc_sandbox_options_finish(self->sandbox, err);
}

/* Standard output is kept for the result. */
static bool show_output(void *context, int fd, cc_bytes data, cc_error *err) {
    (void)context;
    (void)fd;
    return cc_io_write_all(STDERR_FILENO, data, CC_NEVER, err);
}

static bool run_step(const build *self, const cc_session *session, size_t index, cc_error *err) {
    json_t *step = json_array_get(self->steps, index);
    const char *text = json_string_value(step);
    const cc_listener listener = {.output = show_output};
    CC_AUTO(json_t) *start = NULL;
    int status = 0;
    cc_say("step %zu of %zu: %.*s", index + 1, json_array_size(self->steps),
           (int)strcspn(text, "\n"), text);
    return cc_json_pack(&start, err, "{s:{s:s, s:[s, O]}, s:b, s:{s:b}}", "process", "cmd",
                        "/bin/sh", "args", "-ec", step, "stdin", false, "cc", "endsAtExit", true) &&
           cc_session_run(session, start, self->user, &listener, &status, err) &&
           (status == 0 ||
            CC_FAIL(err, CC_ERR_CONFLICT, "step %zu failed with status %d, so nothing was kept",
                    index + 1, status));
}

static bool run_build(const build *self, cc_error *err) {
    CC_AUTO(cc_session) session = {0};
    CC_AUTO(json_t) *snapshot = NULL;
    bool ok = cc_session_open(&session, self->sandbox, err);
    for (size_t i = 0; ok && i < json_array_size(self->steps); i++) {
        ok = run_step(self, &session, i, err);
    }
    return ok &&
           cc_client_call(session.client, "POST", "/sandboxes/%s/snapshots", session.id,
                          json_pack("{s:s, s:b}", "name", self->name, "memory", self->processes),
                          &snapshot, err) &&
           (self->as_json ? cc_print_json(snapshot, err)
                          : cc_print_line(err, "%s", cc_json_text(snapshot, "snapshotID")));
}

int cc_command_image_build(int argc, char **argv) {
    CC_AUTO(build) self = {0};
    cc_error err;
    return cc_print_help(argc, argv, help) ||
                   (parse(&self, argc, argv, &err) && run_build(&self, &err))
               ? CC_STATUS_OK
               : cc_complain(&err);
}
