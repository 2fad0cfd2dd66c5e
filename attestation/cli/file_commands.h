/* What `measure` and `manifest` share: they work on a guest's files, and take no evidence. */
#ifndef CC_ATTESTATION_CLI_FILE_COMMANDS_H
#define CC_ATTESTATION_CLI_FILE_COMMANDS_H

#include "attestation/cli/cli.h"

#define CC_CLI_OPTIONS_MAX 32

/* A long option: a flag, or one whose value is kept as text. */
typedef struct {
    const char *name;
    bool *flag;
    const char **text;
} cc_cli_option;

/* Leaves the operands from argv[optind] on. */
CC_MUST_USE bool cc_cli_scan(int argc, char **argv, const cc_cli_option *rows, size_t count,
                             bool *help, cc_error *err);

/* cc_cli_fail(), with the status for files that were refused, or else for unreadable ones. */
int cc_cli_fail_on_files(const cc_error *err);

#endif
