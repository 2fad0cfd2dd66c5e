#include "host/broker/kbs/evidence.h"

#include "attestation/core/verifier.h"
#include "attestation/kbs/protocol.h"
#include "common/text.h"
#include "host/broker/kbs/kbs.h"
#include "host/broker/launch/owner_policy.h"
#include "host/broker/secrets/values.h"
#include "host/link/vm.h"

const char *cc_kbs_kind(const char *tee) {
    static const char *const kinds[][2] = {
        {"snp", "snp"}, {"tdx", "tdx"}, {"az-snp-vtpm", "azure-snp"}, {"az-tdx-vtpm", "azure-tdx"}};
    for (size_t i = 0; i < CC_COUNT(kinds); i++) {
        if (strcmp(tee, kinds[i][0]) == 0) {
            return kinds[i][1];
        }
    }
    return NULL;
}

/* The text names its own hash. Taking any of the three saves reading TOML, and loses nothing. */
static bool expect_init_data(cc_policy *policy, const char *kind, json_t *init_data,
                             cc_error *err) {
    const char *text = NULL;
    if (!cc_json_unpack(init_data, "init-data", err, "{s:s}", "body", &text)) {
        return false;
    }
    cc_tee tee;
    if (!cc_tee_parse(kind, &tee, err)) {
        return CC_FAIL(err, CC_ERR_USAGE, "init-data is checked only for snp and tdx");
    }
    const EVP_MD *const hashes[] = {EVP_sha256(), EVP_sha384(), EVP_sha512()};
    for (size_t i = 0; i < CC_COUNT(hashes); i++) {
        uint8_t digest[EVP_MAX_MD_SIZE] = {0};
        if (!cc_digest(hashes[i], cc_bytes_of_text(text), digest, err) ||
            !cc_policy_expect(policy, CC_FIELD_HOST_DATA, digest, cc_tee_host_data_size(tee),
                              err)) {
            return false;
        }
    }
    return true;
}

static bool make_policy(const cc_broker *broker, const json_t *ticket, json_t *key,
                        json_t *init_data, cc_policy **out, cc_error *err) {
    const char *kind = cc_kbs_kind(cc_json_text(ticket, "tee"));
    uint8_t digest[CC_KBS_DIGEST_SIZE];
    return cc_owner_policy_load(broker->home.text, out, err) &&
           cc_policy_require_kind(*out, kind, err) &&
           cc_kbs_digest(cc_json_text(ticket, "nonce"), key, digest, err) &&
           cc_policy_expect(*out, CC_FIELD_REPORT_DATA, digest, sizeof digest, err) &&
           (init_data == NULL || json_is_null(init_data) ||
            expect_init_data(*out, kind, init_data, err));
}

static bool add_file(cc_request *request, const char *path, bool is_root, cc_error *err) {
    CC_AUTO(cc_buffer) file = {0};
    if (cc_file_read(path, CC_INPUT_MAX, &file, err) &&
        (is_root ? cc_request_add_root : cc_request_add_collateral)(request, file.data, file.len,
                                                                    err)) {
        return true;
    }
    cc_broker_log("the KBS cannot use %s: %s", path, err->message);
    return CC_FAIL(err, CC_ERR_SYSTEM,
                   "the broker's settings for simulation are wrong: see its log");
}

static bool make_request(const cc_kbs *kbs, const json_t *evidence, cc_request **out,
                         cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    if (!json_is_object(evidence)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "primary_evidence must be an object");
    }
    if (!cc_json_dump(evidence, JSON_COMPACT, &text, err) ||
        !cc_request_new(text.data, text.len, out, err) ||
        (kbs->simulated_root != NULL && !add_file(*out, kbs->simulated_root, true, err))) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(kbs->collateral); i++) {
        if (!add_file(*out, json_string_value(json_array_get(kbs->collateral, i)), false, err)) {
            return false;
        }
    }
    return true;
}

static bool verify(const cc_broker *broker, const cc_request *request, const cc_policy *policy,
                   json_t **verdict, cc_error *err) {
    CC_AUTO(cc_verdict) *result = NULL;
    CC_AUTO_FREE char *text = NULL;
    if (!cc_verify(broker->verifier, request, policy, time(NULL), &result, err)) {
        return (err->code == CC_ERR_MALFORMED || err->code == CC_ERR_UNTRUSTED) &&
               CC_FAIL(err, CC_ERR_UNTRUSTED, "the evidence is refused: %s", err->message);
    }
    return cc_verdict_json(result, &text, err) &&
           cc_json_parse(cc_bytes_of_text(text), "the verdict", verdict, err);
}

/* Only under a policy that expects a PCR does the verifier refuse PCRs from an earlier boot. */
static bool check_pcrs_are_fresh(const cc_broker *broker, const cc_request *request,
                                 cc_policy *policy, const json_t *verdict, cc_error *err) {
    const json_t *pcrs = json_object_get(json_object_get(verdict, "claims"), "pcrs");
    CC_AUTO(cc_buffer) first = {0};
    CC_AUTO(json_t) *again = NULL;
    return pcrs == NULL ||
           (cc_hex_decode(cc_bytes_of_text(cc_json_text(pcrs, "0")), "PCR 0", &first, err) &&
            cc_policy_expect(policy, CC_FIELD_PCR0, first.data, first.len, err) &&
            verify(broker, request, policy, &again, err));
}

bool cc_kbs_judge(const cc_broker *broker, const json_t *ticket, json_t *body, json_t **session,
                  cc_error *err) {
    const char *nonce = NULL;
    const char *additional = "";
    json_t *key = NULL;
    json_t *evidence = NULL;
    json_t *init_data = NULL;
    if (!cc_json_unpack(body, "the attestation", err, "{s:{s:s, s:o}, s:{s:o, s?s}, s?o}",
                        "runtime-data", "nonce", &nonce, "tee-pubkey", &key, "tee-evidence",
                        "primary_evidence", &evidence, "additional_evidence", &additional,
                        "init-data", &init_data)) {
        return false;
    }
    if (strcmp(nonce, cc_json_text(ticket, "nonce")) != 0) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "the nonce is not this session's");
    }
    if (additional[0] != '\0') {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "additional_evidence is not checked, so it must be empty");
    }
    CC_AUTO(cc_policy) *policy = NULL;
    CC_AUTO(cc_request) *request = NULL;
    CC_AUTO(json_t) *verdict = NULL;
    return cc_kbs_key_check(key, err) &&
           make_policy(broker, ticket, key, init_data, &policy, err) &&
           make_request(broker->kbs, evidence, &request, err) &&
           verify(broker, request, policy, &verdict, err) &&
           check_pcrs_are_fresh(broker, request, policy, verdict, err) &&
           cc_json_pack(session, err, "{s:O, s:O}", "key", key, "verdict", verdict);
}
