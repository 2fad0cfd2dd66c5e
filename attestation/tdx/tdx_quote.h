/* TD quotes, versions 4 and 5. Layout: Intel TDX DCAP Quoting Library API. */
#ifndef CC_ATTESTATION_TDX_QUOTE_H
#define CC_ATTESTATION_TDX_QUOTE_H

#include "attestation/tdx/tdx_body.h"

#define CC_TDX_KEY_TYPE_P256 2
#define CC_TDX_TEE_TYPE 0x81
#define CC_TDX_CERTIFICATION_PCK_CHAIN 5
#define CC_TDX_CERTIFICATION_QE_REPORT 6
#define CC_TDX_SIGNATURE_SIZE 64 /* r, then s, big-endian. */
#define CC_TDX_KEY_SIZE 64       /* x, then y, big-endian. */
#define CC_TDX_USER_DATA_SIZE 20
#define CC_TDX_QE_REPORT_SIZE 384
#define CC_TDX_PCK_CHAIN_MAX 16384 /* Real chains take under 4 KiB. */

extern const uint8_t cc_tdx_intel_qe_vendor[16];

/* The fields of an SGX report by which the quoting enclave (QE) is judged. */
typedef struct {
    uint8_t misc_select[4];
    uint8_t attributes[16];
    uint8_t mr_signer[32];
    uint16_t product_id;
    uint16_t svn;
    uint8_t key_digest[32]; /* The first half of its report data. */
} cc_tdx_qe_report;

/* The views borrow from the parsed bytes. Nothing in it is trusted yet. */
typedef struct {
    uint16_t version;
    cc_tdx_body body;
    cc_bytes signed_bytes; /* The header and the body. */
    cc_bytes signature;
    cc_bytes attestation_key;

    cc_tdx_qe_report qe;
    cc_bytes qe_report;
    cc_bytes qe_signature;
    cc_bytes qe_auth_data;
    cc_bytes pck_chain; /* PEM: the PCK certificate, its CA, the root. */
} cc_tdx_quote;

/* Whether the bytes start as Intel's quotes do, SGX ones included. */
bool cc_tdx_quote_detect(cc_bytes bytes);

/* Only zeros may follow the quote. Fails with CC_ERR_MALFORMED. */
CC_MUST_USE bool cc_tdx_quote_parse(cc_bytes bytes, cc_tdx_quote *out, cc_error *err);

#endif
