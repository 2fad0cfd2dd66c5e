/* A TPM quote over the SHA-256 bank (TPM 2.0 Library, part 2, "TPMS_ATTEST"), read by tpm2-tss. */
#ifndef CC_ATTESTATION_AZURE_TPM_QUOTE_H
#define CC_ATTESTATION_AZURE_TPM_QUOTE_H

#include "common/buffer.h"

#define CC_TPM_DIGEST_SIZE 32
#define CC_TPM_NONCE_MAX 64

/* Nothing in it is trusted yet. */
typedef struct {
    uint8_t nonce[CC_TPM_NONCE_MAX]; /* extraData, then zeros. */
    size_t nonce_len;
    uint32_t selected; /* Bit n is PCR n. */
    uint8_t pcr_digest[CC_TPM_DIGEST_SIZE];
} cc_tpm_quote;

/* Refuses every other kind of attestation, and a message that no TPM marked as its own. */
CC_MUST_USE bool cc_tpm_quote_parse(cc_bytes message, cc_tpm_quote *out, cc_error *err);

/* Appends the RSASSA signature of a TPMT_SIGNATURE, as tpm2_quote writes it, or else `bytes`. */
CC_MUST_USE bool cc_tpm_signature_unwrap(cc_bytes bytes, cc_buffer *out, cc_error *err);

#endif
