#include "attestation/nitro/nitro.h"

#include "attestation/core/chain.h"
#include "attestation/core/challenge.h"
#include "attestation/core/signature.h"
#include "attestation/core/signer.h"
#include "attestation/nitro/nitro_document.h"
#include "common/clock.h"

#define KIND "nitro"
#define CHECK_MODULE "module"

static const cc_pin PINS[] = {
    {"AWS Nitro", "f2caf5ecc6190b4a8399b78bc58a2bbcd0382375db8a1bfd78a82743874fd225"},
    {NULL},
};

/* In debug mode the hypervisor signs a document as usual, but with the image's PCRs zeroed. */
static bool is_debug(const cc_nitro_document *document) {
    return cc_bytes_all_zero(document->pcrs[0]);
}

static json_t *hex_or_null(cc_bytes bytes) {
    return bytes.data == NULL ? json_null() : cc_json_hex(bytes);
}

static json_t *claims_of(const cc_nitro_document *document) {
    /* clang-format off */
    return json_pack("{s:s%, s:s, s:I, s:b, s:o, s:o, s:o, s:o, s:o}",
        "module_id", (const char *)document->module_id.data, document->module_id.len,
        "module_type", document->from_tpm ? "nitrotpm" : "enclave",
        "timestamp_ms", (json_int_t)document->timestamp_ms,
        "debug", is_debug(document),
        "measurement", cc_json_hex(document->pcrs[0]),
        "pcrs", cc_digests_json(document->pcrs, CC_PCR_COUNT),
        "nonce", hex_or_null(document->nonce),
        "user_data", hex_or_null(document->user_data),
        "public_key", hex_or_null(document->public_key));
    /* clang-format on */
}

/* Adds one certificate of the document to `issuers`. */
static bool add_certificate(cc_appraisal *appraisal, cc_bytes der, cc_pool *issuers,
                            const cc_cert **out, cc_error *err) {
    const cc_pool *added;
    if (!cc_appraisal_add_collateral(appraisal, der, "a certificate of the document", &added,
                                     err)) {
        return false;
    }
    *out = cc_pool_cert(added, 0);
    if (*out == NULL || !cc_bytes_equal(cc_buffer_bytes(&(*out)->der), der)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a certificate of the document is not in DER");
    }
    return cc_pool_merge(issuers, added, err);
}

static bool verify_chain(cc_appraisal *appraisal, const cc_nitro_document *document,
                         const cc_cert **leaf, cc_error *err) {
    CC_AUTO(cc_pool) *issuers = NULL;
    if (!cc_pool_new(&issuers, err)) {
        return false;
    }
    for (size_t i = 0; i < document->bundle_count; i++) {
        const cc_cert *issuer;
        if (!add_certificate(appraisal, document->bundle[i], issuers, &issuer, err)) {
            return false;
        }
    }
    cc_chain chain;
    if (!add_certificate(appraisal, document->certificate, issuers, leaf, err) ||
        !cc_chain_verify(appraisal, *leaf, issuers, PINS, &chain, err)) {
        return false;
    }
    if (!cc_cert_is_signer(*leaf)) {
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN,
                         "expected a module's signing certificate, but \"%s\" is a CA or may not "
                         "sign data; do not trust this document",
                         (*leaf)->name);
    }
    cc_appraisal_pass(appraisal, CC_CHECK_CHAIN, "%zu certificates lead to the root \"%s\"",
                      chain.count, chain.certs[chain.count - 1]->name);
    return true;
}

static bool verify_signature(cc_appraisal *appraisal, const cc_nitro_document *document,
                             const cc_cert *leaf, cc_error *err) {
    CC_AUTO(cc_buffer) message = {0};
    if (!cc_nitro_document_signed_bytes(document, &message, err)) {
        return false;
    }
    if (!cc_signature_valid(appraisal, CC_ECDSA_P384_SHA384, leaf->key, cc_buffer_bytes(&message),
                            document->signature)) {
        return CC_REJECT(appraisal, CC_REASON_SIGNATURE, CC_CHECK_SIGNATURE,
                         "the document is not signed by the key of its certificate, so it was "
                         "changed or damaged; collect a new one");
    }
    char made[CC_TIME_SIZE];
    cc_appraisal_pass(appraisal, CC_CHECK_SIGNATURE, "signed by the hypervisor at %s",
                      cc_time_format((time_t)(document->timestamp_ms / 1000), made));
    return true;
}

/* One root signs for enclaves and for ordinary instances, whose owners can extend their PCRs with
 * what an enclave's hold. Only PCR 0, which the firmware extends first, tells the two apart. */
static bool appraise_module(cc_appraisal *appraisal, const cc_nitro_document *document) {
    if (!document->from_tpm) {
        cc_appraisal_pass(appraisal, CHECK_MODULE, "an enclave");
        return true;
    }
    const cc_policy *policy = appraisal->policy;
    if (cc_policy_expects_pcrs(policy) && !cc_policy_expects(policy, CC_FIELD_PCR0) &&
        !cc_policy_expects(policy, CC_FIELD_MEASUREMENT)) {
        return CC_REJECT(appraisal, CC_REASON_POLICY, CHECK_MODULE,
                         "this is an EC2 instance with NitroTPM, which could imitate an enclave's "
                         "PCRs, and the policy does not pin PCR 0. If you expect such an instance, "
                         "pin PCR 0 or the measurement too");
    }
    cc_appraisal_pass(appraisal, CHECK_MODULE, "an EC2 instance with NitroTPM, not an enclave");
    cc_appraisal_warn(appraisal, "this is a NitroTPM instance, not an enclave: PCR 0 covers only "
                                 "its firmware");
    return true;
}

/* Applications carry the verifier's challenge in either field. */
static bool appraise_challenge(cc_appraisal *appraisal, const cc_nitro_document *document) {
    cc_bytes nonce = document->nonce;
    cc_bytes user_data = document->user_data;
    bool in_user_data = nonce.len == 0 || cc_challenge_is_in(appraisal->policy, user_data);
    if (!cc_appraise_padded_field(appraisal, CC_FIELD_REPORT_DATA,
                                  in_user_data ? user_data : nonce)) {
        return false;
    }
    if (cc_policy_expects(appraisal->policy, CC_FIELD_REPORT_DATA) && nonce.len > 0 &&
        user_data.len > 0) {
        cc_appraisal_warn(appraisal, "the report data matched %s; %s was compared with nothing",
                          in_user_data ? "user_data" : "nonce",
                          in_user_data ? "nonce" : "user_data");
    }
    return true;
}

static bool verify(cc_appraisal *appraisal, const cc_evidence *evidence, cc_error *err) {
    cc_nitro_document document;
    const cc_cert *leaf;
    if (!cc_appraise_kind(appraisal, KIND) ||
        !cc_nitro_document_parse(evidence->bytes, &document, err) ||
        !verify_chain(appraisal, &document, &leaf, err) ||
        !verify_signature(appraisal, &document, leaf, err)) {
        return false;
    }
    cc_appraisal_claim(appraisal, claims_of(&document));
    return appraise_module(appraisal, &document) &&
           cc_appraise_debug(appraisal, is_debug(&document), "PCR 0 is zero") &&
           cc_appraise_field(appraisal, CC_FIELD_MEASUREMENT, document.pcrs[0]) &&
           cc_appraise_pcrs(appraisal, document.pcrs) && appraise_challenge(appraisal, &document);
}

static bool show(const cc_evidence *evidence, const char **kind, json_t **claims, cc_error *err) {
    cc_nitro_document document;
    if (!cc_nitro_document_parse(evidence->bytes, &document, err)) {
        return false;
    }
    *kind = KIND;
    *claims = claims_of(&document);
    return *claims != NULL || CC_FAIL_MEMORY(err);
}

static bool detect(const cc_evidence *evidence) {
    return cc_nitro_document_detect(evidence->bytes);
}

const cc_format cc_nitro_format = {.detect = detect, .show = show, .verify = verify};
