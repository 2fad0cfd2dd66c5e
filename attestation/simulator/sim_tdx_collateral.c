/* What the simulated Intel publishes: CRLs, TCB info and QE identity. */
#include <string.h>

#include "attestation/simulator/sim_tdx_pki.h"
#include "common/clock.h"
#include "common/text.h"

#define BUNDLE_VERSION 1
#define HOUR_S ((time_t)3600)
#define LIFETIME_S (HOUR_S * 24 * 30)
#define CURRENT CC_SIM_TDX_CURRENT_SVN

/* jansson's constructors take and give NULL for "out of memory", so only the last is checked. */

static json_t *components(const uint8_t svns[CC_TDX_SVN_COUNT]) {
    CC_AUTO(json_t) *list = json_array();
    for (size_t i = 0; i < CC_TDX_SVN_COUNT; i++) {
        if (json_array_append_new(list, json_pack("{s:i}", "svn", svns[i])) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(list);
}

static json_t *platform_tcb(uint8_t svn) {
    uint8_t sgx[CC_TDX_SVN_COUNT] = {0};
    memset(sgx, svn, CC_SIM_TDX_SGX_COMPONENTS);
    uint8_t tdx[CC_TDX_SVN_COUNT] = {
        [CC_TDX_MODULE_SVN] = svn, [CC_SIM_TDX_MICROCODE_COMPONENT] = svn};
    return json_pack("{s:o, s:i, s:o}", "sgxtcbcomponents", components(sgx), "pcesvn", svn,
                     "tdxtcbcomponents", components(tdx));
}

static json_t *isv_tcb(uint8_t svn) {
    return json_pack("{s:i}", "isvsvn", svn);
}

/* The current level, and the one before it with an advisory of its own and one that all share. */
static json_t *levels(json_t *tcb(uint8_t svn), const char *status, const char *advisory) {
    return json_pack("[{s:o, s:s, s:s}, {s:o, s:s, s:s, s:[s, s]}]", "tcb", tcb(CURRENT), "tcbDate",
                     "2020-02-01T00:00:00Z", "tcbStatus", status != NULL ? status : "UpToDate",
                     "tcb", tcb(CURRENT - 1), "tcbDate", "2020-01-01T00:00:00Z", "tcbStatus",
                     "OutOfDate", "advisoryIDs", advisory, "SIM-SA-ALL");
}

static json_t *module(const char *id, json_t *module_levels) {
    static const uint8_t intel[CC_TDX_DIGEST_SIZE] = {0};
    return json_pack("{s:s*, s:o, s:s, s:s, s:o*}", "id", id, "mrsigner",
                     cc_json_hex(CC_BYTES_OF(intel)), "attributes", "0000000000000000",
                     "attributesMask", "FFFFFFFFFFFFFFFF", "tcbLevels", module_levels);
}

static json_t *tcb_info(const cc_sim_tdx_publication *publication) {
    return json_pack("{s:s, s:i, s:s, s:s, s:i, s:o, s:[o], s:o}", "id", "TDX", "version", 3,
                     "fmspc", CC_SIM_TDX_FMSPC, "pceId", "0000", "tcbType", 0, "tdxModule",
                     module(NULL, NULL), "tdxModuleIdentities",
                     module("TDX_01", levels(isv_tcb, publication->module_status, "SIM-SA-MODULE")),
                     "tcbLevels",
                     levels(platform_tcb, publication->platform_status, "SIM-SA-PLATFORM"));
}

static json_t *qe_identity(const cc_sim_tdx_publication *publication) {
    const cc_tdx_qe_report *qe = &cc_sim_tdx_qe;
    return json_pack("{s:s, s:i, s:o, s:s, s:o, s:s, s:o, s:i, s:o}", "id", "TD_QE", "version", 2,
                     "miscselect", cc_json_hex(CC_BYTES_OF(qe->misc_select)), "miscselectMask",
                     "FFFFFFFF", "attributes", cc_json_hex(CC_BYTES_OF(qe->attributes)),
                     "attributesMask", "FBFFFFFFFFFFFFFF0000000000000000", "mrsigner",
                     cc_json_hex(CC_BYTES_OF(qe->mr_signer)), "isvprodid", qe->product_id,
                     "tcbLevels", levels(isv_tcb, publication->qe_status, "SIM-SA-QE"));
}

typedef struct {
    const cc_sim_tdx *sim;
    cc_sim_tdx_publication publication; /* With the defaults filled in. */
    json_t *json;
} bundle;

static bool add(const bundle *to, const char *key, json_t *value, cc_error *err) {
    return json_object_set_new(to->json, key, value) == 0 || CC_FAIL_MEMORY(err);
}

/* Dates and signs `fields`, which it takes, and adds the reply as Intel's service words it. */
static bool add_document(const bundle *to, const char *key, json_t *fields, cc_error *err) {
    CC_AUTO(json_t) *document = fields;
    char issued[CC_TIME_SIZE];
    char next[CC_TIME_SIZE];
    json_t *dates =
        json_pack("{s:s, s:s, s:I}", "issueDate", cc_time_format(to->publication.issued_at, issued),
                  "nextUpdate", cc_time_format(to->publication.issued_at + LIFETIME_S, next),
                  "tcbEvaluationDataNumber", (json_int_t)to->publication.evaluation_number);
    if (json_object_update_new(document, dates) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    CC_AUTO(cc_buffer) body = {0};
    CC_AUTO(cc_buffer) signature = {0};
    char hex[CC_HEX_SIZE(CC_TDX_SIGNATURE_SIZE)];
    return cc_json_dump(document, JSON_COMPACT, &body, err) &&
           cc_sim_sign(to->sim->identities[CC_SIM_TDX_TCB_SIGNER].key, cc_buffer_bytes(&body),
                       &signature, err) &&
           add(to, key,
               json_sprintf("{\"%s\":%s,\"signature\":\"%s\"}", key, cc_buffer_text(&body),
                            cc_hex_encode(cc_buffer_bytes(&signature), hex)),
               err);
}

static bool add_chain(const bundle *to, const char *key, cc_sim_tdx_role role, cc_error *err) {
    CC_AUTO(cc_buffer) pem = {0};
    return cc_sim_tdx_chain(to->sim, role, &pem, err) &&
           add(to, key, json_string(cc_buffer_text(&pem)), err);
}

static bool add_crl(const bundle *to, const char *key, cc_sim_tdx_role issuer, const X509 *revoked,
                    cc_error *err) {
    time_t issued = to->publication.issued_at;
    cc_sim_crl_spec spec = {issued, issued + LIFETIME_S, revoked};
    CC_AUTO(cc_buffer) der = {0};
    return cc_sim_crl_issue(&to->sim->identities[issuer], &spec, &der, err) &&
           add(to, key, cc_json_hex(cc_buffer_bytes(&der)), err);
}

static bool add_crls(const bundle *to, cc_error *err) {
    const cc_sim_tdx_publication *publication = &to->publication;
    const cc_sim_identity *identities = to->sim->identities;
    if (publication->revoke_pck_ca && publication->revoke_tcb_signer) {
        return CC_FAIL(err, CC_ERR_USAGE, "the simulated root revokes one certificate at a time");
    }
    const X509 *pck = publication->revoke_pck ? identities[CC_SIM_TDX_PCK].cert : NULL;
    const X509 *ca = publication->revoke_pck_ca ? identities[CC_SIM_TDX_PLATFORM_CA].cert : NULL;
    const X509 *signer = identities[CC_SIM_TDX_TCB_SIGNER].cert;
    return add_crl(to, "rootCrl", CC_SIM_TDX_ROOT, publication->revoke_tcb_signer ? signer : ca,
                   err) &&
           add_crl(to, "platformCrl", CC_SIM_TDX_PLATFORM_CA, pck, err) &&
           add_crl(to, "processorCrl", CC_SIM_TDX_PROCESSOR_CA, pck, err);
}

bool cc_sim_tdx_collateral(const cc_sim_tdx *sim, const cc_sim_tdx_publication *publication,
                           cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *json = json_pack("{s:i}", "version", BUNDLE_VERSION);
    bundle to = {sim, publication != NULL ? *publication : (cc_sim_tdx_publication){0}, json};
    if (to.publication.issued_at == 0) {
        to.publication.issued_at = time(NULL) - HOUR_S;
    }
    if (to.publication.evaluation_number == 0) {
        to.publication.evaluation_number = CC_SIM_TDX_EVALUATION_NUMBER;
    }
    return add_crls(&to, err) && add_chain(&to, "signingChain", CC_SIM_TDX_TCB_SIGNER, err) &&
           add_document(&to, "tcbInfo", tcb_info(&to.publication), err) &&
           add_document(&to, "enclaveIdentity", qe_identity(&to.publication), err) &&
           cc_json_dump(json, JSON_COMPACT, out, err);
}
