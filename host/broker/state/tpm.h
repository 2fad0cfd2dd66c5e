/* A master key that is sealed to a TPM 2.0, through tpm2-tss. Nothing is left in the TPM. The key
 * crosses the bus encrypted. The owner hierarchy must have no password, as is usual on Linux. */
#ifndef CC_BROKER_TPM_H
#define CC_BROKER_TPM_H

#include "common/json.h"

#define CC_TPM_PCR_COUNT 24

/* Bit n of `pcrs` makes it open only while PCR n (SHA-256) is as it is now. *wrapped gets the
 * members of the key file. */
CC_MUST_USE bool cc_tpm_wrap(const char *tcti, uint32_t pcrs, cc_bytes key, json_t **wrapped,
                             cc_error *err);
CC_MUST_USE bool cc_tpm_unwrap(json_t *wrapped, cc_buffer *key, cc_error *err);

#endif
