/* What is asked of AMD's key distribution service, and which of its replies are fit to keep. */
#include <string.h>

#include "attestation/core/fetch.h"
#include "attestation/core/signature.h"
#include "attestation/core/verdict.h"
#include "attestation/snp/steps.h"

static const cc_cert *cert_named(const cc_pool *pool, const char *name) {
    const cc_cert *cert = NULL;
    for (size_t i = 0; (cert = cc_pool_cert(pool, i)) != NULL; i++) {
        if (strcmp(cert->name, name) == 0) {
            break;
        }
    }
    return cert;
}

static bool judge_issuers(cc_appraisal *trial, const cc_pool *reply, const void *name,
                          cc_reply_dates *dates, cc_error *err) {
    const cc_cert *ask = cert_named(reply, name);
    if (ask == NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the reply has no certificate %s",
                       (const char *)name);
    }
    *dates = (cc_reply_dates){.issued = ask->not_before, .expires = ask->not_after};
    cc_chain chain;
    return cc_chain_verify(trial, ask, reply, cc_snp_pins, &chain, err);
}

bool cc_snp_fetch_issuers(cc_appraisal *appraisal, cc_snp_product product, bool vlek,
                          cc_error *err) {
    char ask[CC_NAME_SIZE];
    const char *ark = cc_snp_pins[product].name;
    if (cert_named(appraisal->pool, cc_snp_issuer_name(product, vlek, ask)) != NULL &&
        (cert_named(appraisal->pool, ark) != NULL || cert_named(appraisal->roots, ark) != NULL)) {
        return true;
    }
    CC_AUTO(cc_fetch) fetch = {.appraisal = appraisal, .judge = judge_issuers, .context = ask};
    bool got =
        cc_kds_chain(appraisal->services, cc_snp_product_name(product),
                     vlek ? CC_KDS_VLEK : CC_KDS_VCEK, cc_fetch_check(&fetch), &fetch.item, err);
    return cc_fetch_finish(&fetch, got, err);
}

static bool judge_vcek(cc_appraisal *trial, const cc_pool *reply, const void *report,
                       cc_reply_dates *dates, cc_error *err) {
    const cc_cert *cert = cc_pool_cert(reply, 0);
    cc_snp_leaf leaf;
    if (cert == NULL || !cc_snp_leaf_read(cert, &leaf) ||
        cc_snp_leaf_fit(&leaf, report) != CC_SNP_FITS) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the reply is not the VCEK of this chip and TCB");
    }
    *dates = (cc_reply_dates){.issued = cert->not_before, .expires = cert->not_after};
    cc_chain chain;
    return cc_snp_verify_chain(trial, &leaf, &chain, err);
}

static bool fetch_vcek_of(cc_appraisal *appraisal, const cc_snp_report *report,
                          cc_snp_product product, cc_error *err) {
    if (!cc_snp_fetch_issuers(appraisal, product, false, err)) {
        return false;
    }
    cc_snp_tcb tcb = cc_snp_tcb_unpack(product, report->reported_tcb);
    cc_kds_chip chip = {
        .product = cc_snp_product_name(product),
        .hwid = {report->chip_id, cc_snp_hwid_size(product)},
        .has_fmc = cc_snp_has_component(product, CC_SNP_FMC),
        .fmc = tcb.level[CC_SNP_FMC],
        .bootloader = tcb.level[CC_SNP_BOOTLOADER],
        .tee = tcb.level[CC_SNP_TEE],
        .snp = tcb.level[CC_SNP_SNP],
        .microcode = tcb.level[CC_SNP_MICROCODE],
    };
    CC_AUTO(cc_fetch) fetch = {.appraisal = appraisal, .judge = judge_vcek, .context = report};
    bool got = cc_kds_vcek(appraisal->services, &chip, cc_fetch_check(&fetch), &fetch.item, err);
    return cc_fetch_finish(&fetch, got, err);
}

bool cc_snp_fetch_vcek(cc_appraisal *appraisal, const cc_snp_report *report, cc_error *err) {
    cc_snp_product product = cc_snp_product_of(report->cpuid);
    if (product != CC_SNP_PRODUCT_COUNT) {
        return fetch_vcek_of(appraisal, report, product, err);
    }
    /* The report names no processor. Turin's id is short; of the other two, only AMD knows. */
    size_t short_id = cc_snp_hwid_size(CC_SNP_TURIN);
    if (cc_bytes_all_zero(
            (cc_bytes){report->chip_id + short_id, sizeof report->chip_id - short_id})) {
        return fetch_vcek_of(appraisal, report, CC_SNP_TURIN, err);
    }
    if (fetch_vcek_of(appraisal, report, CC_SNP_MILAN, err)) {
        return true;
    }
    cc_error first = *err;
    if (first.code != CC_ERR_NOT_FOUND && first.code != CC_ERR_UNAVAILABLE) {
        return false;
    }
    /* Even in an outage, since the cache may hold it. */
    if (fetch_vcek_of(appraisal, report, CC_SNP_GENOA, err)) {
        return true;
    }
    if (first.code == CC_ERR_UNAVAILABLE) {
        *err = first;
    }
    return false;
}

static bool judge_crl(cc_appraisal *trial, const cc_pool *reply, const void *context,
                      cc_reply_dates *dates, cc_error *err) {
    const cc_chain *chain = context;
    const cc_cert *ask = chain->certs[1];
    const cc_cert *ark = chain->certs[2];
    const cc_crl *crl = cc_pool_crl(reply, 0);
    if (crl == NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the reply is not a CRL");
    }
    *dates = (cc_reply_dates){.issued = crl->this_update, .expires = crl->next_update};
    if (!cc_crl_signed_by(trial, crl, ark)) {
        return CC_REJECT(trial, CC_REASON_SIGNATURE, CC_CHECK_REVOCATION,
                         "the CRL that was served is not signed by %s", ark->name);
    }
    /* One that revokes is kept whatever its dates, since being out of date is only a warning. */
    return cc_crl_lists(crl, ask) || cc_crl_is_current(trial, crl) ||
           cc_appraise_period(trial, CC_CHECK_REVOCATION, "the CRL that was served",
                              crl->this_update, crl->next_update);
}

/* AMD has let its CRLs run out, and serves none for a time in the past. */
static bool has_no_current_crl(const cc_fetch *fetch, const cc_error *err) {
    return err->code == CC_ERR_NOT_FOUND ||
           (err->code == CC_ERR_UNTRUSTED && fetch->refusal != NULL &&
            fetch->refusal->reason == CC_REASON_EXPIRED);
}

bool cc_snp_fetch_crl(cc_appraisal *appraisal, const cc_snp_leaf *leaf, const cc_chain *chain,
                      bool *warned, cc_error *err) {
    CC_AUTO(cc_fetch) fetch = {.appraisal = appraisal, .judge = judge_crl, .context = chain};
    bool got = cc_kds_crl(appraisal->services, cc_snp_product_name(leaf->product),
                          leaf->vlek ? CC_KDS_VLEK : CC_KDS_VCEK, cc_fetch_check(&fetch),
                          &fetch.item, err);
    if (!got && cc_fetch_missed_offline(&fetch, err)) {
        return true;
    }
    if (!got && !appraisal->policy->snp.require_crl && has_no_current_crl(&fetch, err)) {
        cc_appraisal_warn(appraisal, "revocation was not checked: %s", err->message);
        *warned = true;
        return true;
    }
    return cc_fetch_finish(&fetch, got, err);
}
