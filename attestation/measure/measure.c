#include "attestation/measure/measure.h"

#include <inttypes.h>
#include <string.h>

#include "attestation/measure/snp_launch.h"
#include "attestation/measure/tdx_launch.h"
#include "common/cleanup.h"

bool cc_measure_check_cmdline(const char *cmdline, cc_error *err) {
    size_t len = strlen(cmdline);
    if (len > CC_MEASURE_MAX_CMDLINE) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the command line has %zu bytes; the limit is %d", len,
                       CC_MEASURE_MAX_CMDLINE);
    }
    for (size_t i = 0; i < len; i++) {
        if (cmdline[i] < ' ' || cmdline[i] > '~') {
            return CC_FAIL(err, CC_ERR_MALFORMED,
                           "byte %zu of the command line is 0x%02x; only printable ASCII reaches "
                           "the kernel unchanged",
                           i + 1, (uint8_t)cmdline[i]);
        }
    }
    return true;
}

bool cc_measure_series(cc_tee tee, const cc_boot *boot, uint32_t vcpus, cc_registers *out,
                       cc_error *err) {
    if (!cc_measure_check_cmdline(boot->cmdline, err)) {
        return false;
    }
    if (!cc_tee_is_tdx(tee)) {
        return cc_snp_launch_digests(boot, true, &CC_SNP_CPU_DEFAULT, vcpus, out, err);
    }
    cc_registers registers;
    if (!cc_tdx_launch_registers(boot, &registers, err)) {
        return false;
    }
    for (uint32_t i = 0; i < vcpus; i++) {
        out[i] = registers;
    }
    return true;
}

bool cc_measure(cc_tee tee, const cc_boot *boot, uint32_t vcpus, cc_registers *out, cc_error *err) {
    if (vcpus < 1 || vcpus > CC_MEASURE_MAX_VCPUS) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a guest has 1 to %d vCPUs, not %" PRIu32,
                       CC_MEASURE_MAX_VCPUS, vcpus);
    }
    CC_AUTO_FREE cc_registers *series = calloc(vcpus, sizeof *series);
    if (series == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_measure_series(tee, boot, vcpus, series, err)) {
        return false;
    }
    *out = series[vcpus - 1];
    return true;
}
