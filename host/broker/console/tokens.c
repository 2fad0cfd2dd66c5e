#include "host/broker/console/tokens.h"

#include <openssl/sha.h>

#include "common/base64.h"
#include "common/clock.h"
#include "common/openssl.h"
#include "host/broker/access/keys.h"

#define TOKEN_BYTES 32
#define MATCH "console_tokens WHERE sha256 = $1 AND kind = $2 AND host = $3 AND expires_ms > $4"

static const char *const kinds[] = {[CC_TOKEN_LINK] = "link", [CC_TOKEN_SESSION] = "session"};

/* NULL if it fails, which then fails the statement that it is for. */
static json_t *digest_of(const char *token) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    cc_error ignored;
    return cc_digest(EVP_sha256(), cc_bytes_of_text(token), digest, &ignored)
               ? cc_json_hex(CC_BYTES_OF(digest))
               : NULL;
}

static bool make_room(cc_database *database, cc_token_kind kind, const char *key_id,
                      cc_error *err) {
    return cc_database_run(
        database,
        "DELETE FROM console_tokens WHERE expires_ms <= $1 OR (kind = $2 AND key_id = $3"
        " AND sha256 NOT IN (SELECT sha256 FROM console_tokens WHERE kind = $2 AND key_id = $3"
        " ORDER BY expires_ms DESC LIMIT $4))",
        json_pack("[I, s, s, i]", (json_int_t)cc_unix_ms(), kinds[kind], key_id, CC_TOKENS_MAX - 1),
        NULL, err);
}

bool cc_token_make(cc_database *database, cc_token_kind kind, const char *host,
                   const cc_caller *person, int64_t life_ms, cc_buffer *out, cc_error *err) {
    CC_AUTO(cc_buffer) token = {0};
    uint8_t random[TOKEN_BYTES];
    bool drawn = cc_random(random, sizeof random, err) &&
                 cc_base64url_encode(CC_BYTES_OF(random), &token, err);
    explicit_bzero(random, sizeof random);
    return drawn && make_room(database, kind, person->key_id, err) &&
           cc_database_run(database,
                           "INSERT INTO console_tokens (sha256, kind, host, key_id, expires_ms)"
                           " VALUES ($1, $2, $3, $4, $5)",
                           json_pack("[o, s, s, s, I]", digest_of(cc_buffer_text(&token)),
                                     kinds[kind], host, person->key_id,
                                     (json_int_t)cc_unix_ms() + life_ms),
                           NULL, err) &&
           cc_buffer_append(out, cc_buffer_bytes(&token), err);
}

bool cc_token_check(cc_database *database, cc_token_kind kind, const char *host, const char *token,
                    cc_caller *out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database,
                         kind == CC_TOKEN_LINK ? "DELETE FROM " MATCH " RETURNING key_id"
                                               : "SELECT key_id FROM " MATCH,
                         json_pack("[o, s, s, I]", digest_of(token), kinds[kind], host,
                                   (json_int_t)cc_unix_ms()),
                         &row, err)) {
        return false;
    }
    if (row == NULL) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "%s",
                       kind == CC_TOKEN_LINK
                           ? "that is neither an approver key nor a link that is new and unused: "
                             "`cc-sandbox console` makes one"
                           : "the session has ended: log in again");
    }
    const char *key_id = cc_json_text(row, "key_id");
    if (key_id[0] != '\0') {
        return cc_keys_check_id(database, key_id, out, err);
    }
    *out = (cc_caller){CC_OWNER_TENANT, CC_OWNER_USER, CC_ROLE_OPERATOR, .approver = true};
    return true;
}

bool cc_token_end(cc_database *database, const char *token, cc_error *err) {
    return cc_database_run(database, "DELETE FROM console_tokens WHERE sha256 = $1",
                           json_pack("[o]", digest_of(token)), NULL, err);
}

bool cc_tokens_end_at(cc_database *database, const char *host, cc_error *err) {
    return cc_database_run(database, "DELETE FROM console_tokens WHERE host = $1",
                           json_pack("[s]", host), NULL, err);
}
