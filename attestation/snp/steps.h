/* The steps of cc_snp_appraise(). Each fails as cc_format.verify does. */
#ifndef CC_ATTESTATION_SNP_STEPS_H
#define CC_ATTESTATION_SNP_STEPS_H

#include "attestation/core/chain.h"
#include "attestation/snp/leaf.h"

/* The ARKs, in the order of cc_snp_product. */
extern const cc_pin cc_snp_pins[];

/* platform.c: that a genuine processor signed `raw`, the bytes of `report`. Gives its leaf. */
CC_MUST_USE bool cc_snp_verify_platform(cc_appraisal *appraisal, const cc_snp_report *report,
                                        cc_bytes raw, cc_snp_leaf *out, cc_error *err);

/* That a leaf is issued by its product's ASK or ASVK, under that product's ARK. */
CC_MUST_USE bool cc_snp_verify_chain(cc_appraisal *appraisal, const cc_snp_leaf *leaf,
                                     cc_chain *out, cc_error *err);

/* guest.c: that a genuine report meets the policy, its report data aside. */
CC_MUST_USE bool cc_snp_apply_policy(cc_appraisal *appraisal, const cc_snp_report *report,
                                     cc_snp_product product);

/* kds.c: each adds to appraisal->pool from AMD's service, which must be in use. The first two
 * also fetch the issuers that the pool lacks. */
CC_MUST_USE bool cc_snp_fetch_vcek(cc_appraisal *appraisal, const cc_snp_report *report,
                                   cc_error *err);
CC_MUST_USE bool cc_snp_fetch_issuers(cc_appraisal *appraisal, cc_snp_product product, bool vlek,
                                      cc_error *err);

/* If AMD has no CRL for the time of judging and the policy demands none, this warns, sets *warned
 * and succeeds. */
CC_MUST_USE bool cc_snp_fetch_crl(cc_appraisal *appraisal, const cc_snp_leaf *leaf,
                                  const cc_chain *chain, bool *warned, cc_error *err);

#endif
