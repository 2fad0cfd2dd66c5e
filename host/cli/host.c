/* cc-sandbox host ls, and cc-sandbox drain. */
#include <poll.h>

#include "common/json_match.h"
#include "host/cli/embedded.h"
#include "host/cli/team.h"

#define POLL_MS 500

static const char host_help[] =
    "Usage: cc-sandbox host ls [--json]\n"
    "Lists the fleet's hosts: whether Nomad hears from each, whether it may get new VMs, and how\n"
    "many sandboxes run on it. `cc-sandbox inspect` shows a sandbox's host.\n"
    "\n"
    "Example: cc-sandbox host ls\n";

static const char drain_help[] =
    "Usage: cc-sandbox drain HOST [--no-wait] [--json]\n"
    "       cc-sandbox drain HOST --undo\n"
    "Places nothing more on a host, and moves each running sandbox to another through a sealed\n"
    "snapshot, with its memory and a fresh attestation. HOST is a name or an id from `host ls`.\n"
    "One that cannot be moved is reported and runs on, and the exit status is then 1. Give the\n"
    "command again to try again.\n"
    "\n"
    "  --no-wait  return at once; the brokers carry on either way\n"
    "  --undo     use the host again\n"
    "\n"
    "Example: cc-sandbox drain rack4-07\n";

static bool list(int argc, char **argv, cc_error *err) {
    static const char *const columns[] = {"name",      "status",  "eligible", "draining",
                                          "sandboxes", "address", "hostID",   NULL};
    cc_team_arguments given;
    CC_AUTO(json_t) *hosts = NULL;
    return cc_team_parse(argc, argv, "", &given, err) &&
           (cc_team_asks(&given, "ls", 0) ||
            CC_FAIL(err, CC_ERR_USAGE, "usage: cc-sandbox host ls [--json]")) &&
           cc_team_call(&given, "GET", "/hosts", NULL, &hosts, err) &&
           cc_team_print(&given, hosts, columns, err);
}

int cc_command_host(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, host_help) || list(argc, argv, &err) ? CC_STATUS_OK
                                                                          : cc_complain(&err);
}

typedef struct {
    const char *host;
    bool undo;
    bool no_wait;
    bool json;
} drain_arguments;

static bool parse(int argc, char **argv, drain_arguments *out, cc_error *err) {
    static const struct option known[] = {{"undo", no_argument, NULL, 'u'},
                                          {"no-wait", no_argument, NULL, 'n'},
                                          {"json", no_argument, NULL, 'j'},
                                          {0}};
    for (int option; (option = cc_next_option(argc, argv, ":", known, err)) != -1;) {
        if (option == '?') {
            return false;
        }
        *(option == 'u' ? &out->undo : option == 'n' ? &out->no_wait : &out->json) = true;
    }
    out->host = argv[optind];
    return argc - optind == 1 ||
           CC_FAIL(err, CC_ERR_USAGE, "usage: cc-sandbox drain HOST [--undo] [--no-wait] [--json]");
}

static bool await_settled(cc_client *client, json_t **report, cc_error *err) {
    while (!json_is_true(json_object_get(*report, "settled"))) {
        CC_AUTO(json_t) *last = CC_MOVE(*report);
        (void)poll(NULL, 0, POLL_MS);
        if (!cc_client_call(client, "GET", "/hosts/%s/drain", cc_json_text(last, "hostID"), NULL,
                            report, err)) {
            return false;
        }
    }
    return true;
}

static bool print_report(const json_t *report, bool as_json, cc_error *err) {
    const json_t *moves = json_object_get(report, "sandboxes");
    size_t troubled = 0;
    for (size_t i = 0; i < json_array_size(moves); i++) {
        const json_t *move = json_array_get(moves, i);
        const json_t *state = json_object_get(move, "state");
        troubled += cc_json_is(state, "failed") || cc_json_is(state, "paused");
        if (!as_json &&
            !cc_print_line(err, "%s  %s %s%s", cc_json_text(move, "sandboxID"),
                           json_string_value(state), cc_json_is(state, "moved") ? "to " : " ",
                           cc_json_text(move, "detail"))) {
            return false;
        }
    }
    return (!as_json || cc_print_json(report, err)) &&
           (troubled == 0 || CC_FAIL(err, CC_ERR_CONFLICT, "%zu of %zu sandboxes did not move",
                                     troubled, json_array_size(moves)));
}

static bool drain(const drain_arguments *given, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *report = NULL;
    if (!cc_embedded_connect(&client, err)) {
        return false;
    }
    if (given->undo) {
        return cc_client_call(client, "DELETE", "/hosts/%s/drain", given->host, NULL, NULL, err) &&
               (!given->json || (cc_json_pack(&report, err, "{s:s}", "undrained", given->host) &&
                                 cc_print_json(report, err)));
    }
    return cc_client_call(client, "POST", "/hosts/%s/drain", given->host, NULL, &report, err) &&
           (given->no_wait || await_settled(client, &report, err)) &&
           print_report(report, given->json, err);
}

int cc_command_drain(int argc, char **argv) {
    cc_error err;
    drain_arguments given = {0};
    return cc_print_help(argc, argv, drain_help) ||
                   (parse(argc, argv, &given, &err) && drain(&given, &err))
               ? CC_STATUS_OK
               : cc_complain(&err);
}
