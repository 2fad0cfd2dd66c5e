#include "attestation/nvidia/nras_trust.h"

#include <string.h>
#include <strings.h>

#include "attestation/core/chain.h"
#include "attestation/core/jwk.h"
#include "attestation/core/signature.h"
#include "attestation/services/services.h"
#include "common/json_match.h"
#include "common/text.h"

#define SHA256_SIZE 32
#define TIME_MAX 253402300799 /* The end of the year 9999. */

/* `CC_AUTO(key_source) source = {0};` */
typedef struct {
    const char *kid;
    json_t *served; /* The service's key set, once it has been needed. */
    EVP_PKEY *key;  /* The key for `kid`. */
} key_source;

static void key_source_drop(key_source *source) {
    json_decref(source->served);
    EVP_PKEY_free(source->key);
}

static bool check_served(void *context, const cc_reply *reply, cc_reply_dates *dates,
                         cc_error *err) {
    key_source *source = context;
    CC_AUTO(json_t) *set = NULL;
    if (!cc_json_parse(reply->body, "the key set of NRAS", &set, err) ||
        !cc_json_unpack(set, "the key set of NRAS", err, "{s:[]}", "keys")) {
        return false;
    }
    if (cc_jwk_find(set, source->kid) == NULL) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "NRAS does not list that key");
    }
    *dates = (cc_reply_dates){0};
    json_decref(source->served);
    source->served = CC_MOVE(set);
    return true;
}

static bool find_served(cc_appraisal *appraisal, key_source *source, json_t **out, cc_error *err) {
    if (cc_jwk_find(source->served, source->kid) == NULL) {
        CC_AUTO(cc_fetched) item = {0};
        cc_reply_check check = {check_served, source};
        bool found = appraisal->services != NULL
                         ? cc_nras_keys(appraisal->services, check, &item, err)
                         : CC_FAIL(err, CC_ERR_NOT_FOUND, "the verifier is offline");
        if (!found) {
            return CC_FAIL(err, err->code,
                           "the NRAS key \"%s\" is not at hand (%s); give a key set that you trust "
                           "with --root",
                           source->kid, err->message);
        }
        if (item.warning.len > 0) {
            cc_appraisal_warn(appraisal, "%s", cc_buffer_text(&item.warning));
        }
    }
    *out = cc_jwk_find(source->served, source->kid);
    return true;
}

/* Whoever gave a key set trusts no other, so the service is then not asked. */
static bool find_jwk(cc_appraisal *appraisal, key_source *source, json_t **out, cc_error *err) {
    bool given = false;
    const cc_document *root;
    for (size_t i = 0; (root = cc_pool_document(appraisal->roots, i)) != NULL; i++) {
        if (root->kind == CC_DOCUMENT_KEY_SET) {
            given = true;
            *out = cc_jwk_find(root->json, source->kid);
            if (*out != NULL) {
                return true;
            }
        }
    }
    if (given) {
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_NRAS_TOKEN,
                         "the token names the key \"%s\", which the trusted key set lacks; NRAS "
                         "rotates its keys, so give the current set with --root",
                         source->kid);
    }
    return find_served(appraisal, source, out, err);
}

static bool select_key(cc_appraisal *appraisal, key_source *source, const char *kid,
                       cc_error *err) {
    if (source->kid != NULL && strcmp(source->kid, kid) == 0) {
        return true;
    }
    source->kid = kid;
    EVP_PKEY_free(CC_MOVE(source->key));
    json_t *jwk;
    return find_jwk(appraisal, source, &jwk, err) && cc_jwk_p384(jwk, &source->key, err);
}

static bool verify_token(cc_appraisal *appraisal, key_source *source, const cc_nras_token *token,
                         time_t skew_s, cc_error *err) {
    if (!select_key(appraisal, source, token->kid, err)) {
        return false;
    }
    if (!cc_signature_valid(appraisal, CC_ECDSA_P384_SHA384, source->key, token->signed_bytes,
                            cc_buffer_bytes(&token->signature))) {
        return CC_REJECT(appraisal, CC_REASON_SIGNATURE, CC_CHECK_NRAS_TOKEN,
                         "the %s token is not signed by the key \"%s\", so it was changed or "
                         "forged; ask NRAS again",
                         token->name, token->kid);
    }
    if (!cc_json_is(json_object_get(token->claims, "iss"), CC_NRAS_ISSUER)) {
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_NRAS_TOKEN,
                         "the issuer of the %s token is not " CC_NRAS_ISSUER "; ask NRAS itself",
                         token->name);
    }
    json_int_t from;
    json_int_t expiry;
    if (!cc_json_unpack(token->claims, "a token", err, "{s:I, s:I}", "nbf", &from, "exp",
                        &expiry)) {
        return false;
    }
    if (from < 0 || from >= expiry || expiry > TIME_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the %s token has impossible dates", token->name);
    }
    /* RFC 7519, section 4.1.4: it is no longer valid at `exp` itself. */
    return cc_appraise_period(appraisal, CC_CHECK_NRAS_TOKEN, "the NRAS token",
                              (time_t)from - skew_s, (time_t)expiry - 1);
}

/* An entry of submods is ["DIGEST", ["SHA-256", HEX]]. */
static bool verify_listed(cc_appraisal *appraisal, const json_t *submods,
                          const cc_nras_token *token, cc_error *err) {
    uint8_t digest[SHA256_SIZE];
    char hex[CC_HEX_SIZE(SHA256_SIZE)];
    if (!cc_digest(EVP_sha256(), token->text, digest, err)) {
        return false;
    }
    const json_t *entry = json_array_get(json_object_get(submods, token->name), 1);
    const char *listed = json_string_value(json_array_get(entry, 1));
    if (listed == NULL || strcasecmp(listed, cc_hex_encode(CC_BYTES_OF(digest), hex)) != 0) {
        return CC_REJECT(appraisal, CC_REASON_BINDING, CC_CHECK_NRAS_TOKEN,
                         "the overall token does not list the %s token, which is from another "
                         "answer; use an answer whole",
                         token->name);
    }
    return true;
}

/* NRAS rotates its keys, so none is pinned, and nothing here tells its key set from another's. */
static void warn_of_source(cc_appraisal *appraisal, const key_source *source) {
    bool served = source->served != NULL;
    cc_appraisal_warn(appraisal,
                      "what NRAS says rests on the key set %s%s, not on a pinned key: it proves "
                      "nothing unless that set is NVIDIA's",
                      served ? "from " : "that you gave as a root",
                      served ? cc_nras_url(appraisal->services) : "");
}

bool cc_nras_authenticate(cc_appraisal *appraisal, const cc_nras_answer *answer, time_t skew_s,
                          cc_error *err) {
    CC_AUTO(key_source) source = {0};
    if (!verify_token(appraisal, &source, &answer->overall, skew_s, err)) {
        return false;
    }
    const json_t *submods = json_object_get(answer->overall.claims, "submods");
    for (size_t i = 0; i < answer->gpu_count; i++) {
        if (!verify_token(appraisal, &source, &answer->gpus[i], skew_s, err) ||
            !verify_listed(appraisal, submods, &answer->gpus[i], err)) {
            return false;
        }
    }
    if (json_object_size(submods) != answer->gpu_count) {
        return CC_REJECT(appraisal, CC_REASON_BINDING, CC_CHECK_NRAS_TOKEN,
                         "the overall token lists %zu GPUs, but the answer has the tokens of %zu; "
                         "use an answer whole",
                         json_object_size(submods), answer->gpu_count);
    }
    cc_appraisal_pass(appraisal, CC_CHECK_NRAS_TOKEN, "%zu tokens are signed by a key %s",
                      answer->gpu_count + 1,
                      source.served != NULL ? "that the service lists" : "of the given key set");
    warn_of_source(appraisal, &source);
    return true;
}
