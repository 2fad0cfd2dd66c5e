#include "host/broker/kbs/session.h"

#include <jose/b64.h>
#include <openssl/crypto.h>

#include "common/base64.h"
#include "host/broker/secrets/jwt.h"
#include "host/broker/secrets/values.h"

#define NONCE_SIZE 32
#define TICKET_MAX 1024

bool cc_kbs_ticket_new(const char *tee, time_t now, json_t **ticket, cc_error *err) {
    uint8_t random[NONCE_SIZE];
    CC_AUTO(cc_buffer) nonce = {0};
    return cc_random(random, sizeof random, err) &&
           cc_base64_encode(CC_BYTES_OF(random), &nonce, err) &&
           cc_json_pack(ticket, err, "{s:s, s:s, s:I, s:I, s:I}", "nonce", cc_buffer_text(&nonce),
                        "tee", tee, "iat", (json_int_t)now, "nbf", (json_int_t)now, "exp",
                        (json_int_t)now + CC_KBS_SESSION_S);
}

bool cc_kbs_ticket_write(const cc_state *state, const json_t *ticket, cc_buffer *out,
                         cc_error *err) {
    CC_AUTO(cc_secret) *key = NULL;
    CC_AUTO(json_t) *jwk = NULL;
    return cc_state_key(state, "kbs", &key, err) &&
           cc_json_pack(&jwk, err, "{s:s, s:o}", "kty", "oct", "k",
                        jose_b64_enc(cc_secret_data(key), CC_STATE_KEY_SIZE)) &&
           cc_jwt_sign(jwk, "HS256", ticket, out, err);
}

static bool read_claims(cc_bytes text, json_t **claims, cc_error *err) {
    CC_AUTO(cc_buffer) copy = {0};
    CC_AUTO(cc_buffer) payload = {0};
    if (text.len > TICKET_MAX || !cc_buffer_append(&copy, text, err)) {
        return false;
    }
    char *rest = (char *)copy.data;
    (void)strsep(&rest, ".");
    const char *middle = strsep(&rest, ".");
    return middle != NULL && cc_base64_decode(cc_bytes_of_text(middle), "it", &payload, err) &&
           cc_json_parse(cc_buffer_bytes(&payload), "it", claims, err);
}

/* The claims are signed again and the two texts compared, so the sender chooses no algorithm. */
bool cc_kbs_ticket_read(const cc_state *state, cc_bytes text, time_t now, json_t **ticket,
                        cc_error *err) {
    CC_AUTO(json_t) *claims = NULL;
    CC_AUTO(cc_buffer) expected = {0};
    bool parsed = read_claims(text, &claims, err);
    if (parsed && !cc_kbs_ticket_write(state, claims, &expected, err)) {
        return false;
    }
    if (!parsed || expected.len != text.len ||
        CRYPTO_memcmp(expected.data, text.data, text.len) != 0) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "there is no such session: begin with /kbs/v0/auth");
    }
    if (now >= cc_json_integer(claims, "exp")) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "the session has expired: begin with /kbs/v0/auth");
    }
    *ticket = CC_MOVE(claims);
    return true;
}

static bool format_purpose(const json_t *ticket, cc_buffer *out, cc_error *err) {
    return cc_buffer_printf(out, err, "KBS session 1\n%s", cc_json_text(ticket, "nonce"));
}

static bool make_room(cc_database *database, time_t now, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_run(database, "DELETE FROM kbs_sessions WHERE expires_at < $1",
                           json_pack("[I]", (json_int_t)now), NULL, err) &&
           cc_database_get(database, "SELECT count(*) AS total FROM kbs_sessions", json_array(),
                           &row, err) &&
           (cc_json_integer(row, "total") < CC_KBS_SESSIONS_MAX ||
            CC_FAIL(err, CC_ERR_LIMIT, "there are %d sessions already: try again in %d s",
                    CC_KBS_SESSIONS_MAX, CC_KBS_SESSION_S));
}

bool cc_kbs_session_add(const cc_state *state, const json_t *ticket, const json_t *session,
                        time_t now, cc_error *err) {
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_buffer) sealed = {0};
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *added = NULL;
    return format_purpose(ticket, &purpose, err) &&
           cc_vault_seal_json(state->vault, cc_buffer_text(&purpose), session, &sealed, err) &&
           cc_transaction_begin(&transaction, state->database, CC_COMMIT_DURABLE, err) &&
           make_room(state->database, now, err) &&
           cc_database_get(state->database,
                           "INSERT INTO kbs_sessions VALUES ($1, $2, $3)"
                           " ON CONFLICT (nonce) DO NOTHING RETURNING nonce",
                           json_pack("[sIs]", cc_json_text(ticket, "nonce"),
                                     cc_json_integer(ticket, "exp"), cc_buffer_text(&sealed)),
                           &added, err) &&
           (added != NULL || CC_FAIL(err, CC_ERR_UNTRUSTED, "the nonce was used already")) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_kbs_session_find(const cc_state *state, const json_t *ticket, json_t **session,
                         cc_error *err) {
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(state->database, "SELECT sealed FROM kbs_sessions WHERE nonce = $1",
                           json_pack("[s]", cc_json_text(ticket, "nonce")), &row, err) &&
           (row != NULL || CC_FAIL(err, CC_ERR_UNTRUSTED, "the session is not attested")) &&
           format_purpose(ticket, &purpose, err) &&
           cc_vault_unseal_json(state->vault, cc_buffer_text(&purpose), cc_json_text(row, "sealed"),
                                session, err);
}
