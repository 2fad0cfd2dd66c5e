/* What an owner says about a secret: the API's `cc` object (docs/secrets.md). Pure functions. */
#ifndef CC_BROKER_SECRETS_SETTINGS_H
#define CC_BROKER_SECRETS_SETTINGS_H

#include "common/json.h"

#define CC_SECRET_HOSTS_MAX 64
#define CC_SECRET_SETTINGS_MAX ((size_t)64 << 10) /* As JSON text. */

/* Checks all of them, fills in the mode and a preset's hosts, and respells hosts. */
CC_MUST_USE bool cc_settings_check(json_t *settings, cc_error *err);

/* Whether a value can be used with checked settings. No message quotes it. */
CC_MUST_USE bool cc_settings_check_value(const json_t *settings, const char *value, cc_error *err);

/* Whether checked settings bind the secret to `host`, a name or an address. Port 0 is any port.
 * `plain` asks for HTTP without TLS. */
bool cc_settings_bind(const json_t *settings, const char *host, uint16_t port, bool plain);

/* Appends to the array `patterns` the hosts of checked settings, without scheme or port. */
CC_MUST_USE bool cc_settings_hosts(const json_t *settings, json_t *patterns, cc_error *err);

/* E2B's limits. */
CC_MUST_USE bool cc_metadata_check(json_t *metadata, cc_error *err);

#endif
