/* TDX's MRTD, RTMR1 and RTMR2 for a direct boot by QEMU 10.2 or later and OVMF's IntelTdx build. */
#ifndef CC_ATTESTATION_MEASURE_TDX_LAUNCH_H
#define CC_ATTESTATION_MEASURE_TDX_LAUNCH_H

#include "attestation/measure/measure.h"

CC_MUST_USE bool cc_tdx_mrtd(cc_bytes firmware, uint8_t out[CC_REGISTER_SIZE], cc_error *err);

CC_MUST_USE bool cc_tdx_launch_registers(const cc_boot *boot, cc_registers *out, cc_error *err);

#endif
