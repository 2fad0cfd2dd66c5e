/* cc-sandbox create: a sandbox that outlives this process. */
#include <string.h>

#include "host/cli/report.h"
#include "host/cli/sandbox_options.h"

#define DEFAULT_TIMEOUT_S 3600

static const char help[] =
    "Usage: cc-sandbox create [OPTION]...\n"
    "Boots and attests a sandbox, and prints its id, for exec, shell, cp, inspect, pause and "
    "kill.\n"
    "\n"
    "  --timeout SECONDS          destroy it after this long; default: 3600\n"
    "  --auto-pause               pause it then instead, and wake it on the next call\n"
    "  --idle-timeout SECONDS     pause it when idle this long, and wake it on the next call\n"
    "  --recover                  if its host is lost, go back to its latest snapshot unasked\n"
    "  --metadata KEY=VALUE       a label, for `ls`\n"
    "  -v, --verbose              show each check of the attestation\n"
    "  --json                     print the API's whole reply, which holds its "
    "tokens\n" CC_SANDBOX_HELP "\n"
    "Example: id=$(cc-sandbox create --tee sim --allow pypi.org)\n";

enum {
    OPTION_AUTO_PAUSE = CC_OPTION_AFTER_SANDBOX,
    OPTION_IDLE_TIMEOUT,
    OPTION_METADATA,
    OPTION_RECOVER,
};

static bool set_member(json_t *sandbox, const char *key, json_t *value, cc_error *err) {
    return json_object_set_new(sandbox, key, value) == 0 || CC_FAIL_MEMORY(err);
}

static bool apply_option(json_t *sandbox, int option, cc_error *err) {
    if (option == OPTION_METADATA) {
        return strchr(optarg, '=') == NULL
                   ? CC_FAIL(err, CC_ERR_USAGE, "--metadata takes KEY=VALUE")
                   : cc_set_variable(json_object_get(sandbox, "metadata"), optarg, err);
    }
    if (option == OPTION_RECOVER) {
        return set_member(json_object_get(sandbox, "cc"), "recover", json_true(), err);
    }
    if (option != OPTION_AUTO_PAUSE && option != OPTION_IDLE_TIMEOUT) {
        return cc_sandbox_option(sandbox, option, optarg, err);
    }
    return set_member(sandbox, "autoResume", json_pack("{s:b}", "enabled", true), err) &&
           (option == OPTION_AUTO_PAUSE
                ? set_member(sandbox, "autoPause", json_true(), err)
                : cc_set_number(json_object_get(sandbox, "cc"), "idleTimeout", optarg,
                                "--idle-timeout", CC_TIMEOUT_MAX_S, err));
}

static bool create(int argc, char **argv, cc_error *err) {
    static const struct option known[] = {
        CC_SANDBOX_OPTIONS,
        {"auto-pause", no_argument, NULL, OPTION_AUTO_PAUSE},
        {"idle-timeout", required_argument, NULL, OPTION_IDLE_TIMEOUT},
        {"metadata", required_argument, NULL, OPTION_METADATA},
        {"recover", no_argument, NULL, OPTION_RECOVER},
        {"verbose", no_argument, NULL, 'v'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    CC_AUTO(json_t) *sandbox = NULL;
    bool verbose = false;
    bool as_json = false;
    bool read = cc_sandbox_options_new(DEFAULT_TIMEOUT_S, &sandbox, err) &&
                set_member(sandbox, "metadata", json_object(), err);
    for (int option; read && (option = cc_next_option(argc, argv, ":e:v", known, err)) != -1;) {
        verbose |= option == 'v';
        as_json |= option == 'j';
        read = option == 'v' || option == 'j' || apply_option(sandbox, option, err);
    }
    CC_AUTO(cc_session) session = {0};
    return read && cc_no_more_words(argc, argv, err) && cc_sandbox_options_finish(sandbox, err) &&
           cc_session_create(&session, sandbox, err) &&
           (as_json ? cc_print_json(session.handle, err) : cc_print_line(err, "%s", session.id)) &&
           cc_report_session(&session, sandbox, verbose, err);
}

int cc_command_create(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, help) || create(argc, argv, &err) ? CC_STATUS_OK
                                                                       : cc_complain(&err);
}
