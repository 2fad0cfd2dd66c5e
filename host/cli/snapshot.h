/* What the commands about snapshots share. */
#ifndef CC_HOST_CLI_SNAPSHOT_H
#define CC_HOST_CLI_SNAPSHOT_H

#include "host/cli/cli.h"
#include "host/cli/client.h"

/* `CC_AUTO(cc_snapshot_command) command = {.usage = help};` */
typedef struct {
    const char *usage;
    bool as_json;
    char **words; /* Those after the options. NULL ends them. */
    json_t *body; /* What the options ask for. */
    cc_client *client;
    json_t *reply;
} cc_snapshot_command;

void cc_snapshot_command_drop(cc_snapshot_command *command);

/* Reads the command line and connects. `allowed` has the initial of each option that applies, of
 * --count, --disk-only, --name and --timeout. --json always does. */
CC_MUST_USE bool cc_snapshot_command_begin(cc_snapshot_command *command, int argc, char **argv,
                                           const char *allowed, int min_words, int max_words,
                                           cc_error *err);

/* Posts the body. The %s in `path` stands for the first word. */
CC_MUST_USE bool cc_snapshot_command_post(cc_snapshot_command *command, const char *path,
                                          cc_error *err);

/* `cc-sandbox image build`, with "build" as argv[0]. */
cc_subcommand cc_command_image_build;

#endif
