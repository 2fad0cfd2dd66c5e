/* Seals values for the database with AES-256-GCM, under the master key. Any thread may use it.
 * Keep sealed text only in a column named `sealed`: that is where a rotation finds it. */
#ifndef CC_BROKER_VAULT_H
#define CC_BROKER_VAULT_H

#include "common/json.h"
#include "common/secret.h"

#define CC_VAULT_KEY_SIZE 32

typedef struct cc_vault cc_vault;

/* Copies the key. */
CC_MUST_USE bool cc_vault_new(cc_bytes key, cc_vault **out, cc_error *err);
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

/* Whether the text has the first format, which opens, but cannot be resealed. */
bool cc_vault_is_format1(const char *sealed);

/* Appends the same value for the same purpose, under another key. */
CC_MUST_USE bool cc_vault_reseal(const cc_vault *from, const cc_vault *to, const char *sealed,
                                 cc_buffer *out, cc_error *err);

#endif
