/* All that a broker keeps in $CC_HOME, opened. Any thread may use it. */
#ifndef CC_BROKER_STATE_H
#define CC_BROKER_STATE_H

#include "common/openssl.h"
#include "host/broker/state/database.h"
#include "host/broker/state/vault.h"

/* `CC_AUTO(cc_state) state = {0};` */
typedef struct {
    cc_database *database;
    cc_vault *vault;
    EVP_PKEY *ca; /* The deployment's key, which certifies its brokers. */
} cc_state;

/* Makes what is missing in a new home. The caller holds the home's lock. */
CC_MUST_USE bool cc_state_open(const char *home, cc_state *out, cc_error *err);

/* The same for the folder's state.db, whatever the settings say. */
CC_MUST_USE bool cc_state_open_file(const char *folder, cc_state *out, cc_error *err);
void cc_state_drop(cc_state *state);

/* A random key of the deployment's, of CC_STATE_KEY_SIZE bytes, made at its first use. */
#define CC_STATE_KEY_SIZE 32
CC_MUST_USE bool cc_state_key(const cc_state *state, const char *name, cc_secret **out,
                              cc_error *err);

#endif
