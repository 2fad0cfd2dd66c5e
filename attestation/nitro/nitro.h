/* Verifying AWS Nitro attestation documents. */
#ifndef CC_ATTESTATION_NITRO_H
#define CC_ATTESTATION_NITRO_H

#include "attestation/core/format.h"

extern const cc_format cc_nitro_format;

#endif
