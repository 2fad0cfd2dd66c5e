/* The image's users and groups. Not through getpwnam(), which would load the image's libraries into
 * a static program. The workload can make these files slow, so only children read them. */
#ifndef CC_GUEST_SUPERVISOR_ACCOUNT_H
#define CC_GUEST_SUPERVISOR_ACCOUNT_H

#include "common/file.h"
#include "common/json.h"

#define CC_ACCOUNT_NAME_SIZE 256

typedef struct {
    char name[CC_ACCOUNT_NAME_SIZE];
    uid_t uid;
    gid_t gid;
    cc_path home;
} cc_account;

/* The request's "user", else its image's, else `user` if there is one, else root. Either may be a
 * name or a number, and have ":GROUP" after it. Fails if there is no such user or group. */
CC_MUST_USE bool cc_account_choose(const json_t *request, cc_account *out, cc_error *err);

/* Gives the process the account's ids, and the groups that list it as a member. */
CC_MUST_USE bool cc_account_become(const cc_account *account, cc_error *err);

/* A new string: the name, or else the number. */
json_t *cc_account_user_name(uid_t uid);
json_t *cc_account_group_name(gid_t gid);

/* `path` made absolute, without "." and "..". It starts from `base`, and "~" is the home. */
CC_MUST_USE bool cc_account_path(const cc_account *account, const char *base, const char *path,
                                 cc_path *out, cc_error *err);

#endif
