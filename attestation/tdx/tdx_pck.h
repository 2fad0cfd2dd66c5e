/* What Intel says about a platform in its PCK certificate.
 * Layout: Intel SGX PCK Certificate and CRL Profile Specification. */
#ifndef CC_ATTESTATION_TDX_PCK_H
#define CC_ATTESTATION_TDX_PCK_H

#include <openssl/x509.h>

#include "attestation/tdx/tdx_body.h"

#define CC_TDX_SGX_EXTENSION_OID "1.2.840.113741.1.13.1"
#define CC_TDX_PPID_SIZE 16
#define CC_TDX_FMSPC_SIZE 6
#define CC_TDX_PCE_ID_SIZE 2

/* The last arc of each entry's OID. Inside the TCB, 1 to 16 are the SGX components. */
enum {
    CC_TDX_PCK_PPID = 1,
    CC_TDX_PCK_TCB = 2,
    CC_TDX_PCK_PCE_ID = 3,
    CC_TDX_PCK_FMSPC = 4,
    CC_TDX_PCK_SGX_TYPE = 5,
    CC_TDX_PCK_TCB_PCE_SVN = 17,
    CC_TDX_PCK_TCB_CPU_SVN = 18,
};

typedef struct {
    uint8_t ppid[CC_TDX_PPID_SIZE];   /* Names one machine. */
    uint8_t fmspc[CC_TDX_FMSPC_SIZE]; /* Names its model. */
    uint8_t pce_id[CC_TDX_PCE_ID_SIZE];
    uint8_t sgx_svns[CC_TDX_SVN_COUNT];
    uint16_t pce_svn;
} cc_tdx_pck;

/* Parses the value of the SGX extension. Entries that cc_tdx_pck lacks are skipped. */
CC_MUST_USE bool cc_tdx_pck_parse(cc_bytes extension, cc_tdx_pck *out, cc_error *err);

#endif
