/* Which paths of a workspace go into the sandbox, and which may come back in its patch. */
#ifndef CC_HOST_CLI_WORKSPACE_SCOPE_H
#define CC_HOST_CLI_WORKSPACE_SCOPE_H

#include "common/file.h"
#include "common/json.h"

/* `CC_AUTO(cc_scope) scope = {0};` Sets of paths are objects, whose keys need not be UTF-8. */
typedef struct {
    cc_path folder;   /* Absolute, and without links. */
    cc_path prefix;   /* Its path in its repository, ending in a slash; or "". */
    json_t *excluded; /* An array of the user's patterns. */
    json_t *guarded;  /* An array of the paths in it that hold git's hooks or settings. */
    json_t *nested;   /* An array of the folders below it that may be repositories. */
    json_t *tracked;
    json_t *ignored;
} cc_scope;

CC_MUST_USE bool cc_scope_open(cc_scope *scope, const char *folder, json_t *excluded,
                               cc_error *err);
void cc_scope_drop(cc_scope *scope);

/* A cc_tar_filter: it skips what the user excluded, and takes credentials out of git's settings. */
bool cc_scope_skips(void *scope, const char *path);
CC_MUST_USE bool cc_scope_replace(void *scope, const char *path, cc_buffer *contents,
                                  bool *replaced, cc_error *err);

/* After that filter has seen the folder: guards the repositories in it, bare ones too. */
CC_MUST_USE bool cc_scope_guard_nested(cc_scope *scope, cc_error *err);

/* Learns which of `names` (each ./PATH and a NUL) the folder's .gitignore files ignore. */
CC_MUST_USE bool cc_scope_learn_ignored(cc_scope *scope, const char *own_repository, cc_bytes names,
                                        cc_error *err);

typedef enum {
    CC_PATH_RETURNS,
    CC_PATH_IGNORED,
    CC_PATH_WITHHELD, /* It was excluded, or git would run or obey it. */
} cc_path_fate;

cc_path_fate cc_scope_fate(const cc_scope *scope, const char *path);

#endif
