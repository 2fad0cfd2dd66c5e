#include "host/broker/envd/signature.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

#include "common/base64.h"
#include "common/openssl.h"
#include "common/text.h"

#define PREFIX "v1_"

/* What is hashed is PATH:OPERATION:USER:TOKEN, and then :EXPIRY if there is one. */
typedef struct {
    const char *sandbox_id; /* "" if the request names none. */
    cc_buffer digest;
    cc_buffer before_token;
    const char *expiry;
} claim;

static void claim_drop(claim *self) {
    cc_buffer_drop(&self->digest);
    cc_buffer_drop(&self->before_token);
}

static bool is_signer(const claim *self, const cc_sandbox *sandbox) {
    CC_AUTO(cc_buffer) text = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    cc_error ignored;
    return (self->sandbox_id[0] == '\0' || strcmp(self->sandbox_id, cc_sandbox_id(sandbox)) == 0) &&
           cc_buffer_printf(&text, &ignored, "%s%s%s%s", cc_buffer_text(&self->before_token),
                            cc_sandbox_envd_token(sandbox), self->expiry == NULL ? "" : ":",
                            self->expiry == NULL ? "" : self->expiry) &&
           cc_digest(EVP_sha256(), cc_buffer_bytes(&text), digest, &ignored) &&
           CRYPTO_memcmp(digest, self->digest.data, sizeof digest) == 0;
}

/* The SDKs' links name no sandbox, so each token is tried. */
static bool find_signer(const cc_broker *broker, const claim *self, cc_sandbox **out,
                        cc_error *err) {
    CC_AUTO(cc_sandbox_list) list = {0};
    if (!cc_registry_list(broker, NULL, &list, err)) {
        return false;
    }
    for (size_t i = 0; i < list.count; i++) {
        if (is_signer(self, list.items[i])) {
            *out = cc_sandbox_retain(list.items[i]);
            return true;
        }
    }
    return false;
}

/* With no colon in the user or the expiry, the hashed text can be read in only one way. */
static bool read_claim(const json_t *query, const char *operation, claim *out, uint64_t *expiry,
                       cc_error *err) {
    cc_bytes signature = cc_bytes_of_text(cc_json_text(query, "signature"));
    const char *path = cc_json_text(query, "path");
    const char *user = cc_json_text(query, "username");
    out->expiry = json_string_value(json_object_get(query, "signature_expiration"));
    return cc_bytes_take_prefix(&signature, cc_bytes_of_text(PREFIX)) && strlen(path) < PATH_MAX &&
           strchr(user, ':') == NULL && strlen(user) < NAME_MAX &&
           cc_base64_decode(signature, "signature", &out->digest, err) &&
           out->digest.len == SHA256_DIGEST_LENGTH &&
           (out->expiry == NULL ||
            cc_number_parse(out->expiry, "signature_expiration", 0, INT64_MAX, expiry, err)) &&
           cc_buffer_printf(&out->before_token, err, "%s:%s:%s:", path, operation, user);
}

bool cc_signature_has_signer(const cc_broker *broker, const json_t *query, const char *operation) {
    CC_AUTO(claim) claimed = {.sandbox_id = ""};
    CC_AUTO(cc_sandbox) *signer = NULL;
    uint64_t expiry = 0;
    cc_error ignored;
    return read_claim(query, operation, &claimed, &expiry, &ignored) &&
           find_signer(broker, &claimed, &signer, &ignored);
}

bool cc_signature_admit(cc_exchange *exchange, const char *operation, cc_error *err) {
    CC_AUTO(claim) claimed = {.sandbox_id = exchange->sandbox_id};
    CC_AUTO(cc_sandbox) *signer = NULL;
    uint64_t expiry = INT64_MAX;
    if (!read_claim(exchange->query, operation, &claimed, &expiry, err) ||
        !find_signer(exchange->broker, &claimed, &signer, err)) {
        return CC_REFUSE(exchange, 401, err, "invalid signature");
    }
    if ((int64_t)expiry < time(NULL)) {
        return CC_REFUSE(exchange, 401, err, "signature is already expired");
    }
    exchange->sandbox = CC_MOVE(signer);
    return true;
}
