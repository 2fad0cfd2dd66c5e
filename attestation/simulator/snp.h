/* A simulated AMD security processor: SEV-SNP evidence in the real formats, under a development
 * root. An open one is immutable, and may be used by many threads. */
#ifndef CC_ATTESTATION_SIMULATOR_SNP_H
#define CC_ATTESTATION_SIMULATOR_SNP_H

#include "attestation/simulator/pki.h"
#include "attestation/snp/product.h"

typedef struct cc_sim_snp cc_sim_snp;

/* Opens the product's PKI in `folder`, making it on first use (about a second). With no folder it
 * lives in memory only. */
CC_MUST_USE bool cc_sim_snp_open(const char *folder, cc_snp_product product, cc_sim_snp **out,
                                 cc_error *err);
void cc_sim_snp_free(cc_sim_snp *sim);
CC_DEFINE_DROP(cc_sim_snp, cc_sim_snp_free)

/* An unsigned version 5 report of a production guest at VMPL 0, on a chip of this PKI's own that
 * meets the published TCB floors. Change any field, then sign it. */
cc_snp_report cc_sim_snp_report(const cc_sim_snp *sim);

/* Sets the current, reported, committed and launch TCB. */
void cc_sim_snp_set_tcb(const cc_sim_snp *sim, cc_snp_tcb tcb, cc_snp_report *report);

/* Each of the rest appends to `out`. */

/* The 1184 bytes, signed with the VCEK or the VLEK as report->key_info says. */
CC_MUST_USE bool cc_sim_snp_sign(const cc_sim_snp *sim, const cc_snp_report *report, cc_buffer *out,
                                 cc_error *err);

/* The VCEK or VLEK (DER) for the report's key_info, chip_id and reported_tcb. The two certify one
 * key, so that tests can offer either for the other. */
CC_MUST_USE bool cc_sim_snp_leaf(const cc_sim_snp *sim, const cc_snp_report *report, cc_buffer *out,
                                 cc_error *err);

/* A certificate table with that leaf, its ASK or ASVK, the ARK and the CRL. It is not padded. */
CC_MUST_USE bool cc_sim_snp_table(const cc_sim_snp *sim, const cc_snp_report *report,
                                  bool revoke_ask, cc_buffer *out, cc_error *err);

/* The ARK as PEM: what a verifier must be given as a root. */
CC_MUST_USE bool cc_sim_snp_root(const cc_sim_snp *sim, cc_buffer *out, cc_error *err);

/* The ASK (or ASVK) and the ARK as PEM, as AMD's key service serves them. */
CC_MUST_USE bool cc_sim_snp_chain(const cc_sim_snp *sim, bool vlek, cc_buffer *out, cc_error *err);

/* The ARK's CRL as DER. A `next_update` of zero selects the default. */
CC_MUST_USE bool cc_sim_snp_crl(const cc_sim_snp *sim, bool revoke_ask, time_t next_update,
                                cc_buffer *out, cc_error *err);

#endif
