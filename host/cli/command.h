/* A command in a sandbox, joined to this process's input, output and signals. */
#ifndef CC_HOST_CLI_COMMAND_H
#define CC_HOST_CLI_COMMAND_H

#include "host/cli/cli.h"
#include "host/cli/session.h"

/* clang-format off */
#define CC_COMMAND_LETTERS "u:w:it"
#define CC_COMMAND_OPTIONS                                                                         \
    {"user", required_argument, NULL, 'u'},                                                        \
    {"workdir", required_argument, NULL, 'w'}
#define CC_COMMAND_HELP                                                                            \
    "  -u, --user NAME            default: the image's; root has power only inside the sandbox\n"  \
    "  -w, --workdir FOLDER       default: the image's, or the user's home\n"                      \
    "  -it                        give the command a terminal\n"
/* clang-format on */

/* All is borrowed, and all but the words may be left zero. */
typedef struct {
    char *const *words;
    int word_count;
    const char *user;
    const char *workdir;
    json_t *variables;
    bool terminal;
    unsigned timeout_s;
    bool reader_left; /* Set if our standard output is a pipe that nobody reads any more. */
} cc_command;

/* Applies one of those options, and says whether it was one. */
bool cc_command_option(cc_command *command, int option, const char *value);

/* Fails if it could not be sent, so that a mistake costs no boot. */
CC_MUST_USE bool cc_command_check(const cc_command *command, cc_error *err);

/* *status is its exit status as a shell gives it. If this fails, the command is killed. */
CC_MUST_USE bool cc_command_attach(cc_command *command, const cc_session *session, int *status,
                                   cc_error *err);

/* The same without input, and printing {exitCode, stdout, stderr}, each of at most 16 MiB. Bytes
 * that are not UTF-8 text come in base64, as stdoutBase64 or stderrBase64 instead. */
CC_MUST_USE bool cc_command_print_json(cc_command *command, const cc_session *session, int *status,
                                       cc_error *err);

/* Says the error, and returns the exit status for it. */
int cc_command_failed(const cc_command *command, const cc_error *err);

#endif
