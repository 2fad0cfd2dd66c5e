/* cc-sandbox webhook: add, ls, rm. */
#include <string.h>

#include "common/text_trim.h"
#include "host/cli/input.h"
#include "host/cli/team.h"

#define URL_MAX 2048

static const char help[] =
    "Usage: cc-sandbox webhook add URL|- [--private]\n"
    "       cc-sandbox webhook ls\n"
    "       cc-sandbox webhook rm ID\n"
    "Tells a URL of each of the tenant's approvals, signed as Standard Webhooks says. `add` prints "
    "the\n"
    "signing secret alone, and only this once. With -, the URL comes from standard input, which "
    "is\n"
    "the place for one that is a credential. It is for admins, with an approver key.\n"
    "\n"
    "  --private  for operators: allow http://, and addresses that are not public\n"
    "  --json\n"
    "\n"
    "Example: cc-sandbox webhook add https://hooks.example.com/approvals > webhook-secret\n";

static bool add(const cc_team_arguments *given, cc_error *err) {
    CC_AUTO(cc_buffer) url = {0};
    CC_AUTO(json_t) *body = json_pack("{s:b}", "private", given->private);
    CC_AUTO(json_t) *reply = NULL;
    if (!(strcmp(given->words[0], "-") == 0 ? cc_input_secret("the URL", URL_MAX, &url, err)
                                            : cc_buffer_printf(&url, err, "%s", given->words[0]))) {
        return false;
    }
    cc_text_trim(&url);
    cc_buffer_set_len(&url, strcspn(cc_buffer_text(&url), "\r\n"));
    return cc_set_text(body, "url", cc_buffer_text(&url), "the URL", err) &&
           cc_team_call(given, "POST", "/webhooks", CC_MOVE(body), &reply, err) &&
           (given->json ? cc_print_json(reply, err)
                        : cc_print_line(err, "%s", cc_json_text(reply, "secret")));
}

static bool dispatch(cc_team_arguments *given, cc_error *err) {
    static const char *const columns[] = {"id", "origin", "deliveredAt", "queued", "failure", NULL};
    CC_AUTO(json_t) *all = NULL;
    given->person = true;
    if (cc_team_asks(given, "add", 1)) {
        return add(given, err);
    }
    if (!given->private && cc_team_asks(given, "rm", 1)) {
        return cc_team_remove(given, "/webhooks/%s", err);
    }
    return !given->private && cc_team_asks(given, "ls", 0)
               ? cc_team_call(given, "GET", "/webhooks", NULL, &all, err) &&
                     cc_team_print(given, all, columns, err)
               : CC_FAIL(err, CC_ERR_USAGE, "see `cc-sandbox webhook --help`");
}

int cc_command_webhook(int argc, char **argv) {
    cc_error err;
    cc_team_arguments given;
    return cc_print_help(argc, argv, help) ||
                   (cc_team_parse(argc, argv, "p", &given, &err) && dispatch(&given, &err))
               ? CC_STATUS_OK
               : cc_complain(&err);
}
