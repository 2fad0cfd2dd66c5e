#include "attestation/measure/tee.h"

#include <string.h>

static const char *const names[CC_TEE_COUNT] = {
    [CC_TEE_SNP] = "snp",
    [CC_TEE_TDX] = "tdx",
    [CC_TEE_SIM] = "sim",
    [CC_TEE_SIM_TDX] = "sim-tdx",
};

const char *cc_tee_name(cc_tee tee) {
    return names[tee];
}

bool cc_tee_parse(const char *name, cc_tee *out, cc_error *err) {
    for (cc_tee tee = 0; tee < CC_TEE_COUNT; tee++) {
        if (strcmp(name, names[tee]) == 0) {
            *out = tee;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "unknown TEE '%.40s': use snp, tdx, sim or sim-tdx", name);
}

bool cc_tee_is_tdx(cc_tee tee) {
    return tee == CC_TEE_TDX || tee == CC_TEE_SIM_TDX;
}

bool cc_tee_is_simulated(cc_tee tee) {
    return tee == CC_TEE_SIM || tee == CC_TEE_SIM_TDX;
}
