/* `cc-broker backup`, `restore` and `move-database`. */
#ifndef CC_BROKER_BACKUP_COMMAND_H
#define CC_BROKER_BACKUP_COMMAND_H

#include "common/error.h"

bool cc_backup_is_command(const char *word);

/* argv[0] is such a word. It prints the result. */
CC_MUST_USE bool cc_backup_command(int argc, char **argv, cc_error *err);

#endif
