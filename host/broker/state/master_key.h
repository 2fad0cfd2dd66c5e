/* $CC_HOME/master.key: the key that seals the database, and what protects it (docs/secrets.md). */
#ifndef CC_BROKER_MASTER_KEY_H
#define CC_BROKER_MASTER_KEY_H

#include "host/broker/state/vault.h"

#define CC_MASTER_KEY_FILE "master.key"
#define CC_MASTER_KEY_FILE_MAX 8192

/* With neither a passphrase nor a TPM, the file holds the key itself. */
typedef struct {
    const cc_buffer *passphrase;
    const char *tcti;
    uint32_t pcrs;
} cc_key_protection;

/* Makes a new key, and appends the contents of its file, which are known to open. */
CC_MUST_USE bool cc_master_key_new(const cc_key_protection *protection, cc_buffer *file,
                                   cc_vault **vault, cc_error *err);

/* Asks the TPM, or for the passphrase (passphrase.h), if it must. A missing file is made only if
 * `may_create`: otherwise data depends on the lost one. */
CC_MUST_USE bool cc_master_key_open(const char *home, bool may_create, cc_vault **out,
                                    cc_error *err);

/* Parses a key file without opening it: {"protection": "file" | "passphrase" | "tpm", ...}. For
 * "file" alone, *key is set, and borrows from `file`. */
CC_MUST_USE bool cc_master_key_parse(cc_bytes file, json_t **description, cc_bytes *key,
                                     cc_error *err);

#endif
