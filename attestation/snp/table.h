/* The certificate table that a host may return with a report (GHCB specification, "SNP Extended
 * Guest Request"). The host writes it, so nothing in it is trusted. */
#ifndef CC_ATTESTATION_SNP_TABLE_H
#define CC_ATTESTATION_SNP_TABLE_H

#include "common/bytes.h"

#define CC_SNP_GUID_SIZE 16
#define CC_SNP_TABLE_ENTRY_SIZE 24
#define CC_SNP_TABLE_MAX 32

typedef enum {
    CC_SNP_TABLE_VCEK,
    CC_SNP_TABLE_VLEK,
    CC_SNP_TABLE_ASK, /* Or the ASVK. */
    CC_SNP_TABLE_ARK,
    CC_SNP_TABLE_CRL,
    CC_SNP_TABLE_KIND_COUNT,
} cc_snp_table_kind;

/* The certificates and CRLs, borrowed. Entries with other GUIDs are left out. */
typedef struct {
    cc_bytes items[CC_SNP_TABLE_MAX];
    size_t count;
} cc_snp_table;

cc_bytes cc_snp_table_guid(cc_snp_table_kind kind);

/* Whether the bytes begin with one of those GUIDs. */
bool cc_snp_table_detect(cc_bytes bytes);

/* No bytes, or only zeros, are an empty table. The items are together no longer than `bytes`, and
 * none is itself a table. */
CC_MUST_USE bool cc_snp_table_read(cc_bytes bytes, cc_snp_table *out, cc_error *err);

#endif
