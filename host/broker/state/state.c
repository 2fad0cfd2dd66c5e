#include "host/broker/state/state.h"

#include "common/file.h"
#include "host/broker/state/rotation.h"

static bool store_key(const cc_state *state, const char *name, const char *purpose,
                      const cc_secret *key, cc_error *err) {
    CC_AUTO(cc_buffer) sealed = {0};
    return cc_vault_seal(state->vault, purpose, cc_secret_bytes(key), &sealed, err) &&
           cc_database_run(state->database,
                           "INSERT INTO keys VALUES ($1, $2)"
                           " ON CONFLICT (name) DO UPDATE SET sealed = $2",
                           json_pack("[ss]", name, cc_buffer_text(&sealed)), NULL, err);
}

static bool find_key(cc_database *database, const char *name, json_t **row, cc_error *err) {
    return cc_database_get(database, "SELECT sealed FROM keys WHERE name = $1",
                           json_pack("[s]", name), row, err);
}

bool cc_state_key(const cc_state *state, const char *name, cc_secret **out, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(cc_secret) *key = NULL;
    if (!cc_buffer_printf(&purpose, err, "key %s", name) ||
        !cc_transaction_begin(&transaction, state->database, CC_COMMIT_DURABLE, err) ||
        !find_key(state->database, name, &row, err)) {
        return false;
    }
    const char *sealed = cc_json_text(row, "sealed");
    bool have = row != NULL
                    ? cc_vault_unseal(state->vault, cc_buffer_text(&purpose), sealed, &key, err)
                    : cc_secret_new(CC_STATE_KEY_SIZE, &key, err) &&
                          cc_random(cc_secret_data(key), CC_STATE_KEY_SIZE, err);
    if (!have ||
        ((row == NULL || cc_vault_is_format1(sealed)) &&
         !store_key(state, name, cc_buffer_text(&purpose), key, err)) ||
        !cc_transaction_commit(&transaction, err)) {
        return false;
    }
    *out = CC_MOVE(key);
    return true;
}

static bool open_ca(cc_state *state, cc_error *err) {
    CC_AUTO(cc_secret) *seed = NULL;
    if (!cc_state_key(state, "ca", &seed, err)) {
        return CC_FAIL_CONTEXT(err, "cannot open the deployment's key%s",
                               cc_database_is_shared(state->database)
                                   ? " (every broker needs the same master.key)"
                                   : "");
    }
    cc_bytes bytes = cc_secret_bytes(seed);
    state->ca = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, bytes.data, bytes.len);
    return state->ca != NULL ||
           CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "the deployment's key is damaged");
}

/* An empty PostgreSQL would quietly become a new deployment. */
static bool check_not_unmoved(const char *home, const cc_database *database, cc_error *err) {
    cc_path path;
    return cc_path_format(&path, err, "%s/state.db", home) &&
           (!cc_database_is_shared(database) || access(path.text, F_OK) != 0 ||
            CC_FAIL(err, CC_ERR_CONFLICT,
                    "the settings name an unused PostgreSQL database, and this home's state is in "
                    "%s: run `cc-broker move-database`",
                    path.text));
}

static bool open_with(__typeof__(cc_database_open) *open_database, const char *home, cc_state *out,
                      cc_error *err) {
    CC_AUTO(cc_state) state = {0};
    CC_AUTO(json_t) *ca = NULL;
    if (!open_database(home, &state.database, err) ||
        !cc_rotation_settle(home, state.database, err) ||
        !find_key(state.database, "ca", &ca, err) ||
        (ca == NULL && !check_not_unmoved(home, state.database, err)) ||
        !cc_master_key_open(home, ca == NULL, &state.vault, err) || !open_ca(&state, err)) {
        return false;
    }
    *out = (cc_state){CC_MOVE(state.database), CC_MOVE(state.vault), CC_MOVE(state.ca)};
    return true;
}

bool cc_state_open(const char *home, cc_state *out, cc_error *err) {
    return open_with(cc_database_open, home, out, err);
}

bool cc_state_open_file(const char *folder, cc_state *out, cc_error *err) {
    return open_with(cc_database_open_file, folder, out, err);
}

void cc_state_drop(cc_state *state) {
    cc_database_free(state->database);
    cc_vault_free(state->vault);
    EVP_PKEY_free(state->ca);
    *state = (cc_state){0};
}
