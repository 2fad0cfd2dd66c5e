/* The kinds of guest that can be launched. */
#ifndef CC_ATTESTATION_MEASURE_TEE_H
#define CC_ATTESTATION_MEASURE_TEE_H

#include "common/error.h"

typedef enum {
    CC_TEE_SNP,
    CC_TEE_TDX,
    CC_TEE_SIM,
    CC_TEE_SIM_TDX
} cc_tee;
#define CC_TEE_COUNT 4

/* "snp", "tdx", "sim" or "sim-tdx". */
const char *cc_tee_name(cc_tee tee);

/* Fails with CC_ERR_USAGE, listing the names. */
CC_MUST_USE bool cc_tee_parse(const char *name, cc_tee *out, cc_error *err);

/* Whether its evidence and registers are TDX's; otherwise they are SEV-SNP's. */
bool cc_tee_is_tdx(cc_tee tee);

bool cc_tee_is_simulated(cc_tee tee);

#endif
