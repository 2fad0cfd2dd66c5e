/* The firmware that simulated guests are measured with. */
#ifndef CC_ATTESTATION_MEASURE_STAND_IN_H
#define CC_ATTESTATION_MEASURE_STAND_IN_H

#include "attestation/measure/tee.h"
#include "common/buffer.h"

/* Appends one page with the tables of OVMF's AmdSev or IntelTdx build, and no code. Its first
 * bytes say what it is. The same bytes every time. */
CC_MUST_USE bool cc_stand_in_firmware(cc_tee tee, cc_buffer *out, cc_error *err);

#endif
