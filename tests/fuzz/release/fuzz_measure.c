/* The input is taken as a kernel, and as firmware for each TEE. */
#include "tests/fuzz/fuzz.h"

#include "attestation/measure/authenticode.h"
#include "attestation/measure/ovmf.h"
#include "common/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const cc_bytes input = {data, size};
    cc_error err;
    cc_registers registers;
    bool measured = cc_authenticode_sha384(input, registers.rtmr1, &err);

    /* Firmware is whole pages, and is read from its end. */
    CC_AUTO(cc_buffer) firmware = {0};
    if (!cc_buffer_append_zeros(&firmware, -size % CC_PAGE_SIZE, &err) ||
        !cc_buffer_append(&firmware, input, &err)) {
        return 0;
    }
    const cc_boot boot = {cc_buffer_bytes(&firmware), input, input, "quiet"};
    measured |= cc_measure(CC_TEE_SNP, &boot, 2, &registers, &err);
    measured |= cc_measure(CC_TEE_TDX, &boot, 2, &registers, &err);
    (void)measured;
    return 0;
}
