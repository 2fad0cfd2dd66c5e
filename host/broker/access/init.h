/* `cc-broker init`: gives a home a certificate, and the configuration that serves a team. */
#ifndef CC_BROKER_ACCESS_INIT_H
#define CC_BROKER_ACCESS_INIT_H

#include "common/json.h"

/* `changes` has members of the configuration's "api", and the rest stay as they are. Without a
 * certificate of the user's own it issues one, under the CA of an earlier call if there is one.
 * *out has `url`, `domain`, `names`, `config`, and `ca` unless the certificate is the user's. */
CC_MUST_USE bool cc_init_home(const char *home, json_t *changes, json_t **out, cc_error *err);

#endif
