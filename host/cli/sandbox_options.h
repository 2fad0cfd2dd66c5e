/* The options that say what a new sandbox is, which `run` and `create` share. They are gathered in
 * the body of POST /v2/sandboxes. */
#ifndef CC_HOST_CLI_SANDBOX_OPTIONS_H
#define CC_HOST_CLI_SANDBOX_OPTIONS_H

#include "host/cli/placement.h"

#define CC_TIMEOUT_MAX_S (30 * 24 * 3600)

enum {
    CC_OPTION_IMAGE = CC_OPTION_OWN,
    CC_OPTION_ALLOW,
    CC_OPTION_TOOL,
    CC_OPTION_SECRET,
    CC_OPTION_TIMEOUT,
    CC_OPTION_DISK,
    CC_OPTION_READ_ONLY,
    CC_OPTION_HIDE,
    CC_OPTION_THREAD,
    CC_OPTION_DUMP,
    CC_OPTION_AFTER_SANDBOX, /* The first value free for a subcommand's own long options. */
};

/* clang-format off */
#define CC_SANDBOX_OPTIONS                                                                         \
    CC_PLACEMENT_OPTIONS,                                                                          \
    {"image", required_argument, NULL, CC_OPTION_IMAGE},                                           \
    {"allow", required_argument, NULL, CC_OPTION_ALLOW},                                           \
    {"tool", required_argument, NULL, CC_OPTION_TOOL},                                             \
    {"secret", required_argument, NULL, CC_OPTION_SECRET},                                         \
    {"timeout", required_argument, NULL, CC_OPTION_TIMEOUT},                                       \
    {"disk", required_argument, NULL, CC_OPTION_DISK},                                             \
    {"read-only", required_argument, NULL, CC_OPTION_READ_ONLY},                                   \
    {"hide", required_argument, NULL, CC_OPTION_HIDE},                                             \
    {"thread", required_argument, NULL, CC_OPTION_THREAD},                                         \
    {"dump", required_argument, NULL, CC_OPTION_DUMP},                                             \
    {"env", required_argument, NULL, 'e'}

#define CC_SANDBOX_HELP                                                                            \
    "  --image NAME               default: $CC_IMAGE, or base (Debian, built on first use)\n"      \
    "  --allow HOST[:PORT][/PATH] let it reach this; the network is otherwise closed\n"            \
    "  --tool SERVER[/TOOL]       let it call this tool; this and --allow also take a JSON rule\n" \
    "  --secret NAME              give it this secret or its placeholder, as the variable NAME\n"  \
    "  -e, --env NAME[=VALUE]     set a variable, or pass on one of yours\n"                       \
    "  --disk SIZE                the room for what it writes\n"                                   \
    "  --read-only PATH           not even its root may change this\n"                             \
    "  --hide PATH                not even its root may see into this\n"                           \
    "  --thread NAME              a name for the conversation, in the audit log\n"                 \
    "  --dump FILE                when it ends, save its memory as the host sees it\n"             \
    CC_PLACEMENT_HELP
/* clang-format on */

CC_MUST_USE bool cc_sandbox_options_new(int timeout_s, json_t **sandbox, cc_error *err);

/* Applies one of those options. For any other, it fails and leaves `err` as it is. */
CC_MUST_USE bool cc_sandbox_option(json_t *sandbox, int option, const char *value, cc_error *err);

/* Fills in the defaults, and says so on standard error if the TEE is simulated. */
CC_MUST_USE bool cc_sandbox_options_finish(json_t *sandbox, cc_error *err);

/* Adds a rule, in its short form or as a JSON object, to the list `key`. */
CC_MUST_USE bool cc_add_rule(json_t *object, const char *key, const char *text, const char *what,
                             cc_error *err);

/* Adds text that a user typed as `what` to a member that is an array, or is absent. */
CC_MUST_USE bool cc_add_to_list(json_t *object, const char *key, const char *text, const char *what,
                                cc_error *err);

/* NAME=VALUE, or a NAME that is set in this process. */
CC_MUST_USE bool cc_set_variable(json_t *variables, const char *text, cc_error *err);

#endif
