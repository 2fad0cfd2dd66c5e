/* The few TPM 2.0 operations that Azure's evidence needs, through tpm2-tss. */
#ifndef CC_ATTESTATION_ATTEST_VTPM_H
#define CC_ATTESTATION_ATTEST_VTPM_H

#include "common/buffer.h"

#define CC_VTPM_PCR_COUNT 24
#define CC_VTPM_PCR_SIZE 32

typedef struct cc_vtpm cc_vtpm;

/* `tcti` is as tpm2-tss spells it: "device:/dev/tpmrm0". */
CC_MUST_USE bool cc_vtpm_open(const char *tcti, cc_vtpm **out, cc_error *err);
void cc_vtpm_free(cc_vtpm *tpm);
CC_DEFINE_DROP(cc_vtpm, cc_vtpm_free)

/* NV indices are used as the owner, whose password on Azure is empty. Reading appends a whole
 * index, and is CC_ERR_NOT_FOUND without one. Writing defines it if need be. */
CC_MUST_USE bool cc_vtpm_read(cc_vtpm *tpm, uint32_t index, cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_vtpm_write(cc_vtpm *tpm, uint32_t index, cc_bytes data, cc_error *err);

/* `CC_AUTO(cc_vtpm_quote) quote = {0};` */
typedef struct {
    cc_buffer message;   /* TPMS_ATTEST. */
    cc_buffer signature; /* Bare RSASSA-PKCS1-v1_5 with SHA-256. */
    uint8_t pcrs[CC_VTPM_PCR_COUNT][CC_VTPM_PCR_SIZE];
} cc_vtpm_quote;

void cc_vtpm_quote_drop(cc_vtpm_quote *quote);

/* Quotes the SHA-256 bank with a persistent key. The PCR values are those that were quoted. */
CC_MUST_USE bool cc_vtpm_get_quote(cc_vtpm *tpm, uint32_t key, cc_bytes nonce, cc_vtpm_quote *out,
                                   cc_error *err);

#endif
