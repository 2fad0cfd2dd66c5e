/* The published floor on Intel's TCB evaluation number, from the shipped floors.json. */
#ifndef CC_ATTESTATION_TDX_FLOOR_H
#define CC_ATTESTATION_TDX_FLOOR_H

#include <stdint.h>
#include <time.h>

#include "common/error.h"

typedef struct {
    time_t since;
    uint32_t evaluation_number;
} cc_tdx_floor;

CC_MUST_USE bool cc_tdx_floor_shipped(cc_tdx_floor *out, cc_error *err);

#endif
