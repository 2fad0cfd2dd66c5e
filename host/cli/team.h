/* What `tenant`, `user`, `key` and `login` share: their arguments, and how they call and print. */
#ifndef CC_HOST_CLI_TEAM_H
#define CC_HOST_CLI_TEAM_H

#include "host/cli/cli.h"

typedef struct {
    const char *verb; /* The first word, with "list" as "ls"; "" if there is none. */
    char **words;     /* Those after it. */
    int count;
    bool json;
    bool approver;
    bool dead;
    bool private;
    bool person; /* Not an option: a command sets it, to call with the login's approver key. */
    /* Each is NULL unless given. */
    const char *tenant;
    const char *user;
    const char *role;
    const char *label;
    const char *expires;
    const char *ca;
    const char *sandbox;
    const char *state;
    const char *reason;
} cc_team_arguments;

/* `letters` has the first letter of each option that the command takes, besides --json; for --state
 * and --reason, the capital. */
CC_MUST_USE bool cc_team_parse(int argc, char **argv, const char *letters, cc_team_arguments *out,
                               cc_error *err);

bool cc_team_asks(const cc_team_arguments *arguments, const char *verb, int words);

/* A %s in `path` is the first word after the verb. It takes `body`, and adds --tenant. */
CC_MUST_USE bool cc_team_call(const cc_team_arguments *arguments, const char *method,
                              const char *path, json_t *body, json_t **reply, cc_error *err);

/* Deletes what that word names, and with --json prints {"removed": WORD}. */
CC_MUST_USE bool cc_team_remove(const cc_team_arguments *arguments, const char *path,
                                cc_error *err);

/* With --json the object or array, else a table of the members that `columns`, up to NULL, names.
 */
CC_MUST_USE bool cc_team_print(const cc_team_arguments *arguments, json_t *reply,
                               const char *const *columns, cc_error *err);

/* Reads a number and one of s, m, h and d, which a user typed as `what`. */
CC_MUST_USE bool cc_parse_duration(const char *text, const char *what, json_t **seconds,
                                   cc_error *err);

#endif
