/* Read-only and hidden paths, as mounts in the workload's namespace. The rules are also recorded on
 * the scratch disk, out of the workload's reach, so that they go wherever the disk does. */
#ifndef CC_GUEST_PATH_RULES_H
#define CC_GUEST_PATH_RULES_H

#include "common/json.h"

/* Each is an array of absolute paths, or NULL. `supervisor` is a pidfd. After a failure, some of
 * the rules may hold. */
CC_MUST_USE bool cc_path_rules_add(int supervisor, json_t *read_only, json_t *hidden,
                                   cc_error *err);

bool cc_path_rules_exist(void);

/* Applies the recorded rules to a new workload. */
CC_MUST_USE bool cc_path_rules_renew(int supervisor, cc_error *err);

/* Applies the rule for "/", if there is one. CRIU restores the flags of every mount but that. */
CC_MUST_USE bool cc_path_rules_renew_root(int supervisor, cc_error *err);

#endif
