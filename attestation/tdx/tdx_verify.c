/* The steps of verifying a quote, in their order, and its claims. */
#include <sys/param.h>

#include "attestation/tdx/tdx.h"
#include "attestation/tdx/tdx_collateral.h"
#include "attestation/tdx/tdx_policy.h"
#include "common/clock.h"

#define CHECK_QE_IDENTITY "qe-identity"

static bool describe_quote(const cc_tdx_quote *quote, const cc_tdx_pck *pck, json_t **out,
                           cc_error *err) {
    const cc_tdx_body *body = &quote->body;
    CC_AUTO(json_t) *claims = NULL;
    if (!cc_json_pack(&claims, err, "{s:i, s:i, s:b, s:b, s:o, s:o, s:o, s:i, s:i}", "version",
                      quote->version, "body_type", body->type, "debug",
                      (body->td_attributes & CC_TDX_ATTRIBUTES_UNDER_DEBUG) != 0, "migratable",
                      (body->td_attributes & CC_TDX_ATTRIBUTE_MIGRATABLE) != 0, "fmspc",
                      cc_json_hex(CC_BYTES_OF(pck->fmspc)), "ppid",
                      cc_json_hex(CC_BYTES_OF(pck->ppid)), "sgx_tcb_svn",
                      cc_json_hex(CC_BYTES_OF(pck->sgx_svns)), "pce_svn", pck->pce_svn, "qe_svn",
                      quote->qe.svn) ||
        !cc_tdx_body_describe(body, claims, err)) {
        return false;
    }
    *out = CC_MOVE(claims);
    return true;
}

static json_t *describe_rating(const cc_tdx_rating *rating, unsigned evaluation_number) {
    char date[CC_TIME_SIZE];
    bool rated = rating->status != CC_TDX_NO_STATUS;
    return json_pack("{s:s?, s:o, s:s?, s:I}", "tcb_status", cc_tdx_status_name(rating->status),
                     "advisory_ids", cc_tdx_rating_advisories(rating), "tcb_date",
                     rated ? cc_time_format(cc_tdx_rating_date(rating), date) : NULL,
                     "tcb_evaluation_number", (json_int_t)evaluation_number);
}

static bool appraise_quoting_enclave(cc_appraisal *appraisal, const cc_tdx_quote *quote,
                                     const cc_tdx_document *identity) {
    cc_error why;
    if (!cc_tdx_check_qe(&identity->qe_identity, &quote->qe, &why)) {
        return CC_REJECT(appraisal, CC_REASON_TCB, CHECK_QE_IDENTITY, "%s", why.message);
    }
    cc_appraisal_pass(appraisal, CHECK_QE_IDENTITY, "the quoting enclave matches it");
    return true;
}

static bool appraise_genuine(cc_appraisal *appraisal, const cc_tdx_quote *quote,
                             const cc_tdx_pck *pck, const cc_tdx_collateral *collateral,
                             cc_error *err) {
    const cc_tdx_document *tcb_info = collateral->tcb_info.document;
    const cc_tdx_document *qe_identity = collateral->qe_identity.document;
    unsigned evaluation_number = MIN(tcb_info->evaluation_number, qe_identity->evaluation_number);
    cc_tdx_rating rating = {0};
    cc_error why;
    bool rated = cc_tdx_rate(quote, pck, tcb_info, qe_identity, &rating, &why);

    json_t *claims = NULL;
    if (!describe_quote(quote, pck, &claims, err)) {
        return false;
    }
    cc_appraisal_claim(appraisal, claims);
    cc_appraisal_claim(appraisal, describe_rating(&rating, evaluation_number));

    if (!cc_tdx_appraise_attributes(appraisal, &quote->body)) {
        return false;
    }
    if (!rated) {
        return CC_REJECT(appraisal, CC_REASON_TCB, CC_CHECK_TCB, "%s", why.message);
    }
    return cc_tdx_appraise_tcb(appraisal, &quote->body, &rating, evaluation_number, err) &&
           cc_tdx_appraise_fields(appraisal, &quote->body, pck);
}

/* Signatures come before collateral, so that a forged quote causes no request to Intel. */
bool cc_tdx_appraise(cc_appraisal *appraisal, cc_bytes evidence, cc_tdx_quote *out, cc_error *err) {
    cc_tdx_quote quote;
    cc_tdx_platform platform;
    CC_AUTO(cc_tdx_collateral) collateral = {0};
    if (!cc_tdx_quote_parse(evidence, &quote, err) ||
        !cc_tdx_platform_verify(appraisal, &quote, &platform, err) ||
        !cc_tdx_collateral_verify(appraisal, &platform, &collateral, err) ||
        !appraise_quoting_enclave(appraisal, &quote, collateral.qe_identity.document) ||
        !appraise_genuine(appraisal, &quote, &platform.pck, &collateral, err)) {
        return false;
    }
    *out = quote;
    return true;
}

bool cc_tdx_show(cc_bytes evidence, json_t **claims, cc_error *err) {
    cc_tdx_quote quote;
    cc_tdx_pck pck;
    return cc_tdx_quote_parse(evidence, &quote, err) && cc_tdx_platform_peek(&quote, &pck, err) &&
           describe_quote(&quote, &pck, claims, err);
}
