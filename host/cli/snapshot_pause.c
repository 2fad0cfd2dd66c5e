/* cc-sandbox pause, resume and fork. */
#include "host/cli/snapshot.h"

static const char pause_help[] =
    "Usage: cc-sandbox pause [--disk-only] [--json] SANDBOX\n"
    "Saves the sandbox's processes, memory and files, sealed, and destroys its VM. If something\n"
    "cannot be saved, it says what, and the sandbox runs on.\n"
    "  --disk-only  keep the files alone: its processes end\n"
    "\n"
    "Example: cc-sandbox pause 4f1c09d2a7b35e6c8d90\n";

static const char resume_help[] =
    "Usage: cc-sandbox resume [--disk-only] [--timeout SECONDS] [--json] SANDBOX\n"
    "Restores a paused sandbox on a fresh attested guest.\n"
    "  --disk-only        restore the files alone, and give up its processes\n"
    "  --timeout SECONDS  how long it is to live from now (300)\n"
    "\n"
    "Example: cc-sandbox resume 4f1c09d2a7b35e6c8d90\n";

static const char fork_help[] =
    "Usage: cc-sandbox fork [--count N] [--timeout SECONDS] [--json] SANDBOX\n"
    "Makes copies of a running sandbox, processes and all, and prints their ids. It runs on.\n"
    "  --count N          from 1 (the default) to 100\n"
    "  --timeout SECONDS  how long each is to live (as its source was created with)\n"
    "\n"
    "Example: cc-sandbox fork --count 3 4f1c09d2a7b35e6c8d90\n";

static bool pause_sandbox(int argc, char **argv, cc_error *err) {
    CC_AUTO(cc_snapshot_command) command = {.usage = pause_help};
    CC_AUTO(json_t) *info = NULL;
    return cc_snapshot_command_begin(&command, argc, argv, "d", 1, 1, err) &&
           cc_client_call(command.client, "POST", "/sandboxes/%s/pause", command.words[0],
                          json_incref(command.body), NULL, err) &&
           (!command.as_json || (cc_client_call(command.client, "GET", "/sandboxes/%s",
                                                command.words[0], NULL, &info, err) &&
                                 cc_print_json(info, err)));
}

static bool resume_sandbox(int argc, char **argv, cc_error *err) {
    CC_AUTO(cc_snapshot_command) command = {.usage = resume_help};
    return cc_snapshot_command_begin(&command, argc, argv, "dt", 1, 1, err) &&
           cc_snapshot_command_post(&command, "/v2/sandboxes/%s/connect", err) &&
           (!command.as_json || cc_print_json(command.reply, err));
}

static bool fork_sandbox(int argc, char **argv, cc_error *err) {
    CC_AUTO(cc_snapshot_command) command = {.usage = fork_help};
    if (!cc_snapshot_command_begin(&command, argc, argv, "ct", 1, 1, err) ||
        !cc_snapshot_command_post(&command, "/sandboxes/%s/fork", err) ||
        (command.as_json && !cc_print_json(command.reply, err))) {
        return false;
    }
    size_t failed = 0;
    size_t i = 0;
    const json_t *result = NULL;
    json_array_foreach (command.reply, i, result) {
        const json_t *sandbox = json_object_get(result, "sandbox");
        if (sandbox == NULL) {
            failed++;
            cc_say("%s", cc_json_text(json_object_get(result, "error"), "message"));
        } else if (!command.as_json &&
                   !cc_print_line(err, "%s", cc_json_text(sandbox, "sandboxID"))) {
            return false;
        }
    }
    return failed == 0 || CC_FAIL(err, CC_ERR_UNAVAILABLE, "%zu of %zu forks failed", failed, i);
}

int cc_command_pause(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, pause_help) || pause_sandbox(argc, argv, &err)
               ? CC_STATUS_OK
               : cc_complain(&err);
}

int cc_command_resume(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, resume_help) || resume_sandbox(argc, argv, &err)
               ? CC_STATUS_OK
               : cc_complain(&err);
}

int cc_command_fork(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, fork_help) || fork_sandbox(argc, argv, &err)
               ? CC_STATUS_OK
               : cc_complain(&err);
}
