/* $CC_HOME/login.json: the team's broker that this user works with, in place of the embedded one.
 * It is an object of `version`, `url`, `key`, and perhaps `ca`, in PEM, and `approver_key`. For one
 * who has only an approver key, that is `key` too. */
#ifndef CC_HOST_CLI_LOGIN_H
#define CC_HOST_CLI_LOGIN_H

#include "common/json.h"

#define CC_LOGIN_APPROVER_KEY "approver_key"

/* *out is NULL if the user is not logged in. */
CC_MUST_USE bool cc_login_read(const char *home, json_t **out, cc_error *err);

#endif
