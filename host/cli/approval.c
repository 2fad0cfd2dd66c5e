/* cc-sandbox approval: ls, show, approve, deny. */
#include "host/cli/approval.h"

#include <string.h>

#include "common/io.h"
#include "common/text.h"
#include "host/cli/embedded.h"
#include "host/cli/query.h"
#include "host/cli/team.h"

static const char help[] =
    "Usage: cc-sandbox approval ls [--dead | --state STATE] [--sandbox ID]\n"
    "       cc-sandbox approval show ID\n"
    "       cc-sandbox approval approve|deny ID [--reason TEXT]\n"
    "Decides the calls that a policy holds for a person. An approval is good for one call, with "
    "the\n"
    "arguments that `show` prints. On a team's broker, deciding needs an approver key: see\n"
    "`cc-sandbox login --help`.\n"
    "\n"
    "  --dead         the dead letters: calls that timed out. `deny` takes one off this list\n"
    "  --state STATE  pending (the default), approved, used, denied, expired, cancelled or all\n"
    "  --reason TEXT  for the audit log; the agent is told that of a denial\n"
    "  --json\n"
    "\n"
    "Example: cc-sandbox approval deny 5d41402abc4b2a76b971 --reason 'push to a branch instead'\n";

static bool add_line(cc_buffer *out, const char *label, cc_bytes text, const char *newline,
                     cc_error *err) {
    CC_AUTO(cc_buffer) line = {0};
    if (!cc_buffer_printf(&line, err, "%s%.*s", label, (int)text.len, text.data)) {
        return false;
    }
    cc_text_clean((char *)line.data);
    return cc_buffer_printf(out, err, "%s%s", cc_buffer_text(&line), newline);
}

bool cc_approval_format(const json_t *approval, const char *newline, cc_buffer *out,
                        cc_error *err) {
    static const char *const fields[][2] = {
        {"Approval:  ", "id"},       {"State:     ", "state"},     {"Expires:   ", "expiresAt"},
        {"Approver:  ", "approver"}, {"Reason:    ", "reason"},    {"User:      ", "user"},
        {"Thread:    ", "thread"},   {"Sandbox:   ", "sandboxID"}, {"Action:    ", "action"},
    };
    const char *rest =
        json_string_value(json_object_get(approval, "arguments")) ?: "no longer kept";
    bool made = cc_buffer_printf(out, err, "Arguments, as the agent wrote them:%s", newline);
    while (made && *rest != '\0') {
        size_t len = strcspn(rest, "\n");
        made = add_line(out, "  | ", (cc_bytes){(const uint8_t *)rest, len}, newline, err);
        rest += len + (rest[len] == '\n');
    }
    if (made && json_is_true(json_object_get(approval, "simulated"))) {
        made = cc_buffer_printf(out, err, "TEE:       simulated%s", newline);
    }
    for (size_t i = 0; made && i < CC_COUNT(fields); i++) {
        const char *text = cc_json_text(approval, fields[i][1]);
        made = *text == '\0' || add_line(out, fields[i][0], cc_bytes_of_text(text), newline, err);
    }
    return made;
}

static bool list(const cc_team_arguments *given, cc_error *err) {
    static const char *const columns[] = {"id",        "state",  "sandboxID", "user",
                                          "createdAt", "action", NULL};
    const char *state = given->dead ? "expired" : given->state == NULL ? "pending" : given->state;
    CC_AUTO(cc_buffer) path = {0};
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *all = NULL;
    return cc_buffer_printf(&path, err, "/approvals") &&
           cc_query_add(&path, "state", strcmp(state, "all") == 0 ? NULL : state, err) &&
           cc_query_add(&path, "sandbox", given->sandbox, err) &&
           cc_embedded_connect_as_person(&client, err) &&
           cc_client_list(client, cc_buffer_text(&path), &all, err) &&
           cc_team_print(given, all, columns, err);
}

static bool show(const cc_team_arguments *given, cc_error *err) {
    CC_AUTO(json_t) *approval = NULL;
    CC_AUTO(cc_buffer) text = {0};
    return cc_team_call(given, "GET", "/approvals/%s", NULL, &approval, err) &&
           (given->json
                ? cc_print_json(approval, err)
                : cc_approval_format(approval, "\n", &text, err) &&
                      cc_io_write_all(STDOUT_FILENO, cc_buffer_bytes(&text), CC_NEVER, err));
}

static bool decide(const cc_team_arguments *given, const char *path, cc_error *err) {
    CC_AUTO(json_t) *approval = NULL;
    return cc_team_call(given, "POST", path, json_pack("{s:s*}", "reason", given->reason),
                        &approval, err) &&
           (given->json ? cc_print_json(approval, err)
                        : cc_print_line(err, "%s: %s", cc_json_text(approval, "state"),
                                        cc_json_text(approval, "action")));
}

static bool dispatch(cc_team_arguments *given, cc_error *err) {
    bool filters = given->dead || given->state != NULL || given->sandbox != NULL;
    given->person = true;
    if (cc_team_asks(given, "ls", 0) && given->reason == NULL &&
        !(given->dead && given->state != NULL)) {
        return list(given, err);
    }
    if (!filters && cc_team_asks(given, "show", 1) && given->reason == NULL) {
        return show(given, err);
    }
    if (!filters && cc_team_asks(given, "approve", 1)) {
        return decide(given, "/approvals/%s/approve", err);
    }
    return !filters && cc_team_asks(given, "deny", 1)
               ? decide(given, "/approvals/%s/deny", err)
               : CC_FAIL(err, CC_ERR_USAGE, "see `cc-sandbox approval --help`");
}

int cc_command_approval(int argc, char **argv) {
    cc_error err;
    cc_team_arguments given;
    return cc_print_help(argc, argv, help) ||
                   (cc_team_parse(argc, argv, "dSsR", &given, &err) && dispatch(&given, &err))
               ? CC_STATUS_OK
               : cc_complain(&err);
}
