/* The subcommands of cc-sandbox, and what they share. */
#ifndef CC_HOST_CLI_H
#define CC_HOST_CLI_H

#include <getopt.h>

#include "common/json.h"

/* `run` has its command's exit status, so it keeps the usual ones free. */
enum {
    CC_STATUS_OK,
    CC_STATUS_FAILED,
    CC_STATUS_USAGE,
    CC_STATUS_RUN_FAILED = 125
};

/* Each gets its own name as argv[0], and returns the exit status. */
typedef int cc_subcommand(int argc, char **argv);
cc_subcommand cc_command_console, cc_command_stop;
cc_subcommand cc_command_run, cc_command_secret, cc_command_release, cc_command_doctor,
    cc_command_selftest, cc_command_bench, cc_command_broker, cc_command_image, cc_command_pause,
    cc_command_resume, cc_command_fork, cc_command_snapshot, cc_command_policy, cc_command_audit,
    cc_command_host, cc_command_drain, cc_command_login, cc_command_logout, cc_command_tenant,
    cc_command_user, cc_command_key, cc_command_demo, cc_command_create, cc_command_ls,
    cc_command_exec, cc_command_shell, cc_command_cp, cc_command_inspect, cc_command_mcp,
    cc_command_receipt, cc_command_kill;
cc_subcommand cc_command_approval, cc_command_webhook;

cc_subcommand cc_command_tool;

/* A line on standard error, after "cc-sandbox: ", with nothing in it that steers a terminal. */
__attribute__((format(printf, 1, 2))) void cc_say(const char *format, ...);

/* Says the error, and returns the exit status for it. */
int cc_complain(const cc_error *err);

/* getopt_long() without its own messages: an unknown option, or a missing value, returns '?' and
 * fills `err`. `letters` has the ':' that turns those messages off. */
int cc_next_option(int argc, char **argv, const char *letters, const struct option *known,
                   cc_error *err);

/* Fails if a word is left after the options. */
CC_MUST_USE bool cc_no_more_words(int argc, char **argv, cc_error *err);

/* Whether one of the first two arguments asks for help, which is then printed. */
bool cc_print_help(int argc, char **argv, const char *help);

/* Whether the arguments are "ls" or "list", with or without --json. */
bool cc_asks_for_list(int argc, char **argv);

CC_MUST_USE bool cc_print_json(const json_t *json, cc_error *err);

/* A line on standard output, with nothing in it that steers a terminal. */
CC_MUST_USE __attribute__((format(printf, 2, 3))) bool cc_print_line(cc_error *err,
                                                                     const char *format, ...);

/* Adds text that a user typed as `what` to an array. */
CC_MUST_USE bool cc_append_text(json_t *list, const char *text, const char *what, cc_error *err);

/* Sets a member to text that a user typed as `what`. */
CC_MUST_USE bool cc_set_text(json_t *object, const char *key, const char *text, const char *what,
                             cc_error *err);

#endif
