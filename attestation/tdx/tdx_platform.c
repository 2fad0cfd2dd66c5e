#include "attestation/tdx/tdx_platform.h"

#include <string.h>

#include "attestation/core/signature.h"

#define CHAIN_LENGTH 3
#define CHAIN_NAME "the quote's PCK certificate chain"
#define KEY_MEMORY 4096

/* Intel has issued two certificates for this key, and uses their name for another in tests. */
const cc_pin cc_tdx_pins[] = {
    {"Intel SGX Root CA", "a0af031289f5d5d4132f9186068a7fc13628633ba235777472e29b6b6c67a49e"},
    {NULL},
};

/* What is cached about an attestation key for which a PCK certificate has vouched. */
typedef struct {
    EVP_PKEY *key;
    cc_tdx_pck pck;
} certified_key;

static void certified_key_free(void *value) {
    certified_key *certified = value;
    EVP_PKEY_free(certified->key);
    free(certified);
}
CC_DEFINE_DROP(certified_key, certified_key_free)

/* Intel's quoting library ends the text with a NUL. */
static bool chain_text(const cc_tdx_quote *quote, cc_bytes *out, cc_error *err) {
    cc_bytes text = quote->pck_chain;
    while (text.len > 0 && text.data[text.len - 1] == '\0') {
        text.len--;
    }
    if (!cc_bytes_start_with(text, cc_bytes_of_text("-----BEGIN CERTIFICATE-----"))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, CHAIN_NAME " does not start with a PEM certificate");
    }
    *out = text;
    return true;
}

static bool read_pck(const cc_cert *leaf, cc_tdx_pck *out, cc_error *err) {
    cc_bytes extension;
    if (leaf == NULL || !cc_cert_extension(leaf, CC_TDX_SGX_EXTENSION_OID, &extension)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       CHAIN_NAME " does not start with a certificate that has one SGX extension");
    }
    return cc_tdx_pck_parse(extension, out, err);
}

/* Intel tells its certificates apart by their common names alone. */
static bool check_roles(cc_appraisal *appraisal, const cc_chain *chain, cc_tdx_platform *out) {
    if (chain->count != CHAIN_LENGTH) {
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN,
                         "expected a path of 3 certificates (PCK, its CA, the root), found %zu",
                         chain->count);
    }
    out->leaf = chain->certs[0];
    out->ca = chain->certs[1];
    out->root = chain->certs[2];
    bool processor = strstr(out->ca->name, "SGX PCK Processor CA") != NULL;
    if (strstr(out->leaf->name, "SGX PCK Certificate") == NULL ||
        (!processor && strstr(out->ca->name, "SGX PCK Platform CA") == NULL)) {
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN,
                         "expected a PCK certificate from the Platform CA or the Processor CA, "
                         "found \"%s\" from \"%s\"",
                         out->leaf->name, out->ca->name);
    }
    out->ca_type = processor ? CC_PCS_PROCESSOR_CA : CC_PCS_PLATFORM_CA;
    return true;
}

/* The path is built from the quote's certificates alone, so no collateral can mend a bad one. */
static bool verify_chain(cc_appraisal *appraisal, const cc_tdx_quote *quote, cc_tdx_platform *out,
                         cc_error *err) {
    cc_bytes text;
    if (!chain_text(quote, &text, err) ||
        !cc_appraisal_add_collateral(appraisal, text, CHAIN_NAME, &out->certificates, err)) {
        return false;
    }
    if (cc_pool_cert(out->certificates, CHAIN_LENGTH - 1) == NULL ||
        cc_pool_cert(out->certificates, CHAIN_LENGTH) != NULL) {
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN,
                         CHAIN_NAME
                         " must hold 3 certificates: the PCK's, its CA's and the root's");
    }
    cc_chain chain;
    if (!cc_chain_verify(appraisal, cc_pool_cert(out->certificates, 0), out->certificates,
                         cc_tdx_pins, &chain, err) ||
        !check_roles(appraisal, &chain, out)) {
        return false;
    }
    cc_appraisal_pass(appraisal, CC_CHECK_CHAIN, "PCK certificate, %s, %s (%s)", out->ca->name,
                      out->root->name, chain.pin != NULL ? "pinned" : "a root that you gave");
    return true;
}

static bool check_qe_report(cc_appraisal *appraisal, const cc_tdx_quote *quote, const cc_cert *leaf,
                            cc_error *err) {
    if (!cc_signature_valid(appraisal, CC_ECDSA_P256_SHA256, leaf->key, quote->qe_report,
                            quote->qe_signature)) {
        return CC_REJECT(appraisal, CC_REASON_SIGNATURE, CC_CHECK_SIGNATURE,
                         "the quoting enclave's report is not signed by the PCK certificate's key: "
                         "the quote was changed, or its host has a stale PCK certificate");
    }
    CC_AUTO(cc_buffer) vouched = {0};
    uint8_t digest[sizeof quote->qe.key_digest];
    if (!cc_buffer_append(&vouched, quote->attestation_key, err) ||
        !cc_buffer_append(&vouched, quote->qe_auth_data, err) ||
        !cc_digest(EVP_sha256(), cc_buffer_bytes(&vouched), digest, err)) {
        return false;
    }
    return cc_bytes_equal(CC_BYTES_OF(digest), CC_BYTES_OF(quote->qe.key_digest)) ||
           CC_REJECT(appraisal, CC_REASON_SIGNATURE, CC_CHECK_SIGNATURE,
                     "the quoting enclave's report vouches for another attestation key than the "
                     "quote's: the quote was changed or forged");
}

static bool certify_key(cc_appraisal *appraisal, const cc_tdx_quote *quote, const cc_cert *leaf,
                        cc_cache_entry **out, cc_error *err) {
    cc_bytes inputs[] = {CC_BYTES_OF(leaf->fingerprint), quote->qe_report, quote->qe_signature,
                         quote->attestation_key, quote->qe_auth_data};
    cc_fingerprint name;
    if (!cc_fingerprint_make("TDX attestation key", inputs, CC_COUNT(inputs), &name, err)) {
        return false;
    }
    *out = cc_cache_get(appraisal->cache, &name);
    if (*out != NULL) {
        return true;
    }
    CC_AUTO(certified_key) *certified = calloc(1, sizeof *certified);
    if (certified == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    return read_pck(leaf, &certified->pck, err) && check_qe_report(appraisal, quote, leaf, err) &&
           cc_key_from_point("P-256", quote->attestation_key, &certified->key, err) &&
           cc_cache_put(appraisal->cache, &name, CC_MOVE(certified), certified_key_free, KEY_MEMORY,
                        out, err);
}

bool cc_tdx_platform_verify(cc_appraisal *appraisal, const cc_tdx_quote *quote,
                            cc_tdx_platform *out, cc_error *err) {
    cc_tdx_platform platform = {0};
    CC_AUTO(cc_cache_entry) *entry = NULL;
    if (!verify_chain(appraisal, quote, &platform, err) ||
        !certify_key(appraisal, quote, platform.leaf, &entry, err)) {
        return false;
    }
    const certified_key *certified = cc_cache_entry_value(entry);
    if (!cc_signature_valid(appraisal, CC_ECDSA_P256_SHA256, certified->key, quote->signed_bytes,
                            quote->signature)) {
        return CC_REJECT(appraisal, CC_REASON_SIGNATURE, CC_CHECK_SIGNATURE,
                         "the quote's signature does not match its contents: it was changed after "
                         "it was signed; get a new quote");
    }
    cc_appraisal_pass(appraisal, CC_CHECK_SIGNATURE,
                      "the quote is signed by a key that the PCK vouches for");
    platform.pck = certified->pck;
    *out = platform;
    return true;
}

bool cc_tdx_platform_peek(const cc_tdx_quote *quote, cc_tdx_pck *out, cc_error *err) {
    CC_AUTO(cc_pool) *pool = NULL;
    cc_bytes text;
    if (!chain_text(quote, &text, err) || !cc_pool_new(&pool, err)) {
        return false;
    }
    if (!cc_pool_add(pool, text, err)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, CHAIN_NAME ": %s", err->message);
    }
    return read_pck(cc_pool_cert(pool, 0), out, err);
}
