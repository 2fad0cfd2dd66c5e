/* A JSON file that the user names. */
#ifndef CC_HOST_CLI_JSON_FILE_H
#define CC_HOST_CLI_JSON_FILE_H

#include "common/json.h"

/* "-" is standard input. At most 1 MiB. Any failure is CC_ERR_USAGE. */
CC_MUST_USE bool cc_json_file_read(const char *path, json_t **out, cc_error *err);

#endif
