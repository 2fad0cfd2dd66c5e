/* What a VCEK or VLEK certificate says (AMD publication 57230, "VCEK Certificate Extensions"). */
#ifndef CC_ATTESTATION_SNP_LEAF_H
#define CC_ATTESTATION_SNP_LEAF_H

#include "attestation/core/x509.h"
#include "attestation/snp/product.h"

#define CC_SNP_OID_STRUCT_VERSION "1.3.6.1.4.1.3704.1.1"
#define CC_SNP_OID_PRODUCT "1.3.6.1.4.1.3704.1.2"
#define CC_SNP_OID_HWID "1.3.6.1.4.1.3704.1.4"
#define CC_SNP_OID_CSP_ID "1.3.6.1.4.1.3704.1.5"

const char *cc_snp_component_oid(cc_snp_component component);

/* Borrows from `cert`, and is not verified. */
typedef struct {
    const cc_cert *cert;
    cc_snp_product product;
    cc_snp_tcb tcb;
    bool vlek;
    cc_bytes hwid;            /* Of a VCEK. */
    char cloud[CC_NAME_SIZE]; /* Of a VLEK: its cspID, safe to print. */
} cc_snp_leaf;

/* False for any other certificate. */
bool cc_snp_leaf_read(const cc_cert *cert, cc_snp_leaf *out);

/* How near a leaf comes to being the one that signed a report. Each implies those before. */
typedef enum {
    CC_SNP_OTHER_KIND,
    CC_SNP_OTHER_CHIP, /* Of the right kind, VCEK or VLEK. */
    CC_SNP_OTHER_TCB,  /* Of the right product and chip. */
    CC_SNP_FITS,
} cc_snp_fit;

cc_snp_fit cc_snp_leaf_fit(const cc_snp_leaf *leaf, const cc_snp_report *report);

/* The common name of the ASK, or of the ASVK, of a product. Returns `out`. */
char *cc_snp_issuer_name(cc_snp_product product, bool vlek, char out[CC_NAME_SIZE]);

#endif
