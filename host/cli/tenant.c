/* cc-sandbox tenant: add, set, ls. */
#include <string.h>

#include "common/text.h"
#include "host/cli/team.h"

static const char help[] =
    "Usage: cc-sandbox tenant add NAME [QUOTA=VALUE]... [--json]\n"
    "       cc-sandbox tenant set NAME QUOTA=VALUE... [--json]\n"
    "       cc-sandbox tenant ls [--json]\n"
    "A tenant is a group of users that sees nothing of any other. Operators add and change them.\n"
    "A VALUE is a number or `unlimited`, which is shown as -. The quotas:\n"
    "\n"
    "  sandboxes, cpus, memoryMB  of the running sandboxes together\n"
    "  lifetimeSeconds            the longest timeout\n"
    "  images, imageMB, snapshots, snapshotMB\n"
    "  publicPorts                1 lets a sandbox's creator open its ports to anyone\n"
    "  requestsPerMinute          for each user\n"
    "\n"
    "Example: cc-sandbox tenant add research sandboxes=50 cpus=100\n";

static bool parse_quotas(const cc_team_arguments *given, json_t *quotas, cc_error *err) {
    for (int i = 1; i < given->count; i++) {
        const char *word = given->words[i];
        const char *equals = strchr(word, '=');
        uint64_t amount = 0;
        if (equals == NULL) {
            return CC_FAIL(err, CC_ERR_USAGE, "a quota is written as in sandboxes=10");
        }
        bool unlimited = strcmp(equals + 1, "unlimited") == 0;
        if (!unlimited && !cc_number_parse(equals + 1, "a quota", 0, INT32_MAX, &amount, err)) {
            return false;
        }
        if (json_object_setn_new(quotas, word, (size_t)(equals - word),
                                 unlimited ? json_null() : json_integer((json_int_t)amount)) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return true;
}

static bool show(const cc_team_arguments *given, json_t *reply, cc_error *err) {
    static const char *const columns[] = {
        "name",    "sandboxes", "cpus",       "memoryMB",    "lifetimeSeconds",   "images",
        "imageMB", "snapshots", "snapshotMB", "publicPorts", "requestsPerMinute", NULL};
    CC_AUTO(json_t) *rows = json_is_array(reply) ? json_incref(reply) : json_pack("[O]", reply);
    for (size_t i = 0; !given->json && i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        CC_AUTO(json_t) *quotas = json_incref(json_object_get(row, "quotas"));
        (void)json_object_update_missing(row, quotas);
    }
    return cc_team_print(given, reply, columns, err);
}

static bool dispatch(const cc_team_arguments *given, cc_error *err) {
    CC_AUTO(json_t) *reply = NULL;
    CC_AUTO(json_t) *quotas = json_object();
    bool done = false;
    if (cc_team_asks(given, "ls", 0)) {
        done = cc_team_call(given, "GET", "/tenants", NULL, &reply, err);
    } else if (strcmp(given->verb, "add") == 0 && given->count >= 1) {
        done = parse_quotas(given, quotas, err) &&
               cc_team_call(given, "POST", "/tenants",
                            json_pack("{s:s, s:O}", "name", given->words[0], "quotas", quotas),
                            &reply, err);
    } else if (strcmp(given->verb, "set") == 0 && given->count >= 2) {
        done = parse_quotas(given, quotas, err) &&
               cc_team_call(given, "PATCH", "/tenants/%s", json_pack("{s:O}", "quotas", quotas),
                            &reply, err);
    } else {
        return CC_FAIL(err, CC_ERR_USAGE, "see `cc-sandbox tenant --help`");
    }
    return done && show(given, reply, err);
}

int cc_command_tenant(int argc, char **argv) {
    cc_error err;
    cc_team_arguments given;
    return cc_print_help(argc, argv, help) ||
                   (cc_team_parse(argc, argv, "", &given, &err) && dispatch(&given, &err))
               ? CC_STATUS_OK
               : cc_complain(&err);
}
