/* The digest by which UEFI firmware measures a program: its Authenticode hash. */
#ifndef CC_ATTESTATION_MEASURE_AUTHENTICODE_H
#define CC_ATTESTATION_MEASURE_AUTHENTICODE_H

#include "attestation/measure/measure.h"

/* `image` is a PE32+ file, signed or not. */
CC_MUST_USE bool cc_authenticode_sha384(cc_bytes image, uint8_t out[CC_REGISTER_SIZE],
                                        cc_error *err);

#endif
