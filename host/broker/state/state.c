#include "host/broker/state/state.h"

#include "common/channel/identity.h"

#define CA_PURPOSE "key ca"

static bool create_ca(cc_state *state, json_t **row, cc_error *err) {
    CC_AUTO(cc_secret) *seed = NULL;
    CC_AUTO(cc_buffer) sealed = {0};
    return cc_secret_new(CC_KEY_SIZE, &seed, err) &&
           cc_random(cc_secret_data(seed), CC_KEY_SIZE, err) &&
           cc_vault_seal(state->vault, CA_PURPOSE, cc_secret_bytes(seed), &sealed, err) &&
           cc_database_get(state->database, "INSERT INTO keys VALUES ('ca', $1) RETURNING sealed",
                           json_pack("[s]", cc_buffer_text(&sealed)), row, err);
}

static bool unseal_ca(cc_state *state, const json_t *row, cc_error *err) {
    CC_AUTO(cc_secret) *seed = NULL;
    if (!cc_vault_unseal(state->vault, CA_PURPOSE, cc_json_text(row, "sealed"), &seed, err)) {
        return CC_FAIL_CONTEXT(err, "cannot open the deployment's key");
    }
    cc_bytes bytes = cc_secret_bytes(seed);
    state->ca = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, bytes.data, bytes.len);
    return state->ca != NULL ||
           CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "the deployment's key is damaged");
}

bool cc_state_open(const char *home, cc_state *out, cc_error *err) {
    CC_AUTO(cc_state) state = {0};
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_open(home, &state.database, err) ||
        !cc_database_get(state.database, "SELECT sealed FROM keys WHERE name = 'ca'", json_array(),
                         &row, err) ||
        !cc_vault_open(home, row == NULL, &state.vault, err) ||
        (row == NULL && !create_ca(&state, &row, err)) || !unseal_ca(&state, row, err)) {
        return false;
    }
    *out = (cc_state){CC_MOVE(state.database), CC_MOVE(state.vault), CC_MOVE(state.ca)};
    return true;
}

void cc_state_drop(cc_state *state) {
    cc_database_free(state->database);
    cc_vault_free(state->vault);
    EVP_PKEY_free(state->ca);
    *state = (cc_state){0};
}
