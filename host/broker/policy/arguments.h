/* Constraints on a tool call's arguments (docs/tool-rules.md). Pure functions.
 *
 * A rule's `arguments` maps each name to an object with some of `one_of`, `like`, `under`, `min`,
 * `max` and `optional`. */
#ifndef CC_BROKER_POLICY_ARGUMENTS_H
#define CC_BROKER_POLICY_ARGUMENTS_H

#include "common/json.h"

#define CC_FILE_PATH_MAX 4096
#define CC_ARGUMENTS_WORK_MAX ((size_t)64 << 20) /* For one call; about a byte compared each. */

/* Appends an absolute path without its empty, . and .. segments. It looks at no file. Refuses one
 * that is relative, or has a control character, a backslash, or an escaped . / or \ in it. */
CC_MUST_USE bool cc_file_path_canonicalise(const char *path, cc_buffer *out, cc_error *err);

/* Each * in `pattern` stands for any text. */
bool cc_wildcard_matches(const char *pattern, const char *text, bool any_case);

/* Checks a rule's `arguments`, and gives the stored form. */
CC_MUST_USE bool cc_constraints_read(json_t *written, json_t **out, cc_error *err);

/* Rewrites, in place, each argument that `constraints` hold under roots. One that has no canonical
 * form is left, and meets no allow rule. Both functions take from *work, and fail at 0. */
CC_MUST_USE bool cc_constraints_canonicalise(json_t *constraints, json_t *arguments, size_t *work,
                                             cc_error *err);

typedef struct {
    const char *unmet; /* The first argument that does not surely meet its constraint, or NULL. */
    bool touched;      /* As some server might read them, one of the arguments meets its own. */
} cc_constraints_verdict;

/* An allow rule needs nothing unmet. To deny, or to ask for approval, `touched` is enough. */
CC_MUST_USE bool cc_constraints_judge(json_t *constraints, json_t *arguments, size_t *work,
                                      cc_constraints_verdict *out, cc_error *err);

#endif
