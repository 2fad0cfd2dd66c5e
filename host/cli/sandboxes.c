/* cc-sandbox ls, inspect and kill. */
#include <string.h>

#include "host/cli/cli.h"
#include "host/cli/embedded.h"

static const char help[] =
    "Usage: cc-sandbox ls [--json]\n"
    "       cc-sandbox inspect SANDBOX [--json]\n"
    "       cc-sandbox kill SANDBOX... [--json]\n"
    "`inspect` shows a sandbox and each check of its attestation; with --json, the evidence too.\n"
    "`kill` returns when the VM is gone. A paused sandbox's saved state goes with it.\n"
    "\n"
    "Example: cc-sandbox inspect \"$id\" --json | jq -r .attestation.verdict.verdict\n";

/* `ids` are the words that are not options. */
typedef bool action(cc_client *client, char *const *ids, int count, bool as_json, cc_error *err);

static const char *tee_note(const json_t *sandbox) {
    return json_is_true(json_object_get(json_object_get(sandbox, "cc"), "simulated"))
               ? " (simulated)"
               : "";
}

static bool list(cc_client *client, char *const *ids, int count, bool as_json, cc_error *err) {
    (void)ids;
    (void)count;
    CC_AUTO(json_t) *all = NULL;
    if (!cc_client_list(client, "/v2/sandboxes", &all, err)) {
        return false;
    }
    if (as_json) {
        return cc_print_json(all, err);
    }
    bool printed = cc_print_line(err, "%-20s  %-7s  %-12s  %-10s  %-20s  %s", "ID", "STATE",
                                 "IMAGE", "USER", "ENDS", "TEE");
    for (size_t i = 0; printed && i < json_array_size(all); i++) {
        const json_t *sandbox = json_array_get(all, i);
        const json_t *own = json_object_get(sandbox, "cc");
        printed = cc_print_line(err, "%-20s  %-7s  %-12s  %-10s  %.19sZ  %s%s",
                                cc_json_text(sandbox, "sandboxID"), cc_json_text(sandbox, "state"),
                                cc_json_text(sandbox, "templateID"), cc_json_text(own, "user"),
                                cc_json_text(sandbox, "endAt"), cc_json_text(own, "tee"),
                                tee_note(sandbox));
    }
    return printed;
}

static bool print_sandbox(const json_t *sandbox, const json_t *attestation, cc_error *err) {
    const json_t *own = json_object_get(sandbox, "cc");
    const char *const lines[][2] = {
        {"id", cc_json_text(sandbox, "sandboxID")},
        {"state", cc_json_text(sandbox, "state")},
        {"user", cc_json_text(own, "user")},
        {"image", cc_json_text(sandbox, "templateID")},
        {"started", cc_json_text(sandbox, "startedAt")},
        {"ends", cc_json_text(sandbox, "endAt")},
        {"release", cc_json_text(own, "release")},
        {"measurement", cc_json_text(own, "measurement")},
    };
    bool printed = true;
    for (size_t i = 0; printed && i < CC_COUNT(lines); i++) {
        printed = cc_print_line(err, "%-12s %s", lines[i][0], lines[i][1]);
    }
    printed =
        printed &&
        cc_print_line(err, "%-12s %s%s", "tee", cc_json_text(own, "tee"), tee_note(sandbox)) &&
        cc_print_line(err, "%-12s %lld CPU, %lld MB of memory, %lld MB of disk", "size",
                      cc_json_integer(sandbox, "cpuCount"), cc_json_integer(sandbox, "memoryMB"),
                      cc_json_integer(sandbox, "diskSizeMB"));
    const json_t *checks = json_object_get(json_object_get(attestation, "verdict"), "checks");
    for (size_t i = 0; printed && i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        printed = cc_print_line(err, "%-12s %-4s %-12s %s", i == 0 ? "attestation" : "",
                                cc_json_text(check, "result"), cc_json_text(check, "name"),
                                cc_json_text(check, "detail"));
    }
    return printed;
}

static bool inspect(cc_client *client, char *const *ids, int count, bool as_json, cc_error *err) {
    (void)count;
    CC_AUTO(json_t) *sandbox = NULL;
    CC_AUTO(json_t) *attestation = NULL;
    if (!cc_client_call(client, "GET", "/sandboxes/%s", ids[0], NULL, &sandbox, err) ||
        (strcmp(cc_json_text(sandbox, "state"), "running") == 0 &&
         !cc_client_call(client, "GET", "/sandboxes/%s/attestation", ids[0], NULL, &attestation,
                         err))) {
        return false;
    }
    if (attestation != NULL && json_object_set(sandbox, "attestation", attestation) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    return as_json ? cc_print_json(sandbox, err) : print_sandbox(sandbox, attestation, err);
}

/* One that fails does not spare the rest. */
static bool kill_all(cc_client *client, char *const *ids, int count, bool as_json, cc_error *err) {
    CC_AUTO(json_t) *results = json_array();
    int failures = 0;
    for (int i = 0; i < count; i++) {
        bool killed = cc_client_call(client, "DELETE", "/sandboxes/%s", ids[i], NULL, NULL, err);
        if (!killed) {
            cc_say("%.40s: %s", ids[i], err->message);
        }
        failures += !killed;
        (void)json_array_append_new(results,
                                    json_pack("{s:s, s:b}", "sandboxID", ids[i], "killed", killed));
    }
    return (!as_json || cc_print_json(results, err)) &&
           (failures == 0 ||
            CC_FAIL(err, CC_ERR_NOT_FOUND, "%d of %d were not killed", failures, count));
}

static bool dispatch(int argc, char **argv, action *act, int fewest, int most, cc_error *err) {
    static const struct option known[] = {{"json", no_argument, NULL, 'j'}, {0}};
    bool as_json = false;
    for (int option; (option = cc_next_option(argc, argv, ":", known, err)) != -1; as_json = true) {
        if (option == '?') {
            return false;
        }
    }
    int count = argc - optind;
    if (count < fewest || count > most) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "usage: cc-sandbox ls | inspect SANDBOX | kill SANDBOX...");
    }
    CC_AUTO(cc_client) *client = NULL;
    return cc_embedded_connect(&client, err) && act(client, argv + optind, count, as_json, err);
}

static int command(int argc, char **argv, action *act, int fewest, int most) {
    cc_error err;
    return cc_print_help(argc, argv, help) || dispatch(argc, argv, act, fewest, most, &err)
               ? CC_STATUS_OK
               : cc_complain(&err);
}

int cc_command_ls(int argc, char **argv) {
    return command(argc, argv, list, 0, 0);
}

int cc_command_inspect(int argc, char **argv) {
    return command(argc, argv, inspect, 1, 1);
}

int cc_command_kill(int argc, char **argv) {
    return command(argc, argv, kill_all, 1, argc);
}
