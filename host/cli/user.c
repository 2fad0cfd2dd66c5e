/* cc-sandbox user: add, set, ls, rm. */
#include "host/cli/team.h"

static const char help[] =
    "Usage: cc-sandbox user add NAME [--role ROLE]\n"
    "       cc-sandbox user set NAME --role ROLE\n"
    "       cc-sandbox user ls\n"
    "       cc-sandbox user rm NAME\n"
    "A user gets in with a key from `cc-sandbox key create --user NAME`. Removing a user revokes\n"
    "their keys and kills their sandboxes, paused ones too.\n"
    "\n"
    "  --role ROLE    member (the default), admin of the tenant, or operator of the broker\n"
    "  --tenant NAME  for operators: another tenant than your own\n"
    "  --json\n"
    "\n"
    "Example: cc-sandbox user add alice --tenant research --role admin\n";

static bool dispatch(const cc_team_arguments *given, cc_error *err) {
    static const char *const columns[] = {"tenant", "name", "role", NULL};
    CC_AUTO(json_t) *reply = NULL;
    bool done = false;
    if (cc_team_asks(given, "rm", 1)) {
        return cc_team_remove(given, "/users/%s", err);
    }
    if (cc_team_asks(given, "ls", 0)) {
        done = cc_team_call(given, "GET", "/users", NULL, &reply, err);
    } else if (cc_team_asks(given, "add", 1)) {
        done = cc_team_call(given, "POST", "/users",
                            json_pack("{s:s, s:s*}", "name", given->words[0], "role", given->role),
                            &reply, err);
    } else if (cc_team_asks(given, "set", 1) && given->role != NULL) {
        done = cc_team_call(given, "PATCH", "/users/%s", json_pack("{s:s}", "role", given->role),
                            &reply, err);
    } else {
        return CC_FAIL(err, CC_ERR_USAGE, "see `cc-sandbox user --help`");
    }
    return done && cc_team_print(given, reply, columns, err);
}

int cc_command_user(int argc, char **argv) {
    cc_error err;
    cc_team_arguments given;
    return cc_print_help(argc, argv, help) ||
                   (cc_team_parse(argc, argv, "tr", &given, &err) && dispatch(&given, &err))
               ? CC_STATUS_OK
               : cc_complain(&err);
}
