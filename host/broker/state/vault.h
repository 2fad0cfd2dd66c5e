/* Seals values for the database with AES-256-GCM, under the key in $CC_HOME/master.key.
 * Any thread may use it. */
#ifndef CC_BROKER_VAULT_H
#define CC_BROKER_VAULT_H

#include "common/json.h"
#include "common/secret.h"

typedef struct cc_vault cc_vault;

/* A missing key file is made only if `may_create`: otherwise data depends on the lost one. */
CC_MUST_USE bool cc_vault_open(const char *home, bool may_create, cc_vault **out, cc_error *err);
void cc_vault_free(cc_vault *vault);
CC_DEFINE_DROP(cc_vault, cc_vault_free)

/* Appends text that opens only with the same `purpose`, so it cannot be moved to another row. */
CC_MUST_USE bool cc_vault_seal(const cc_vault *vault, const char *purpose, cc_bytes value,
                               cc_buffer *sealed, cc_error *err);
CC_MUST_USE bool cc_vault_unseal(const cc_vault *vault, const char *purpose, const char *sealed,
                                 cc_secret **out, cc_error *err);

/* The same for a JSON object. */
CC_MUST_USE bool cc_vault_seal_json(const cc_vault *vault, const char *purpose, const json_t *value,
                                    cc_buffer *sealed, cc_error *err);
CC_MUST_USE bool cc_vault_unseal_json(const cc_vault *vault, const char *purpose,
                                      const char *sealed, json_t **out, cc_error *err);

#endif
