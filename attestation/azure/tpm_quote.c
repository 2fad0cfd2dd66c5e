#include "attestation/azure/tpm_quote.h"

#include <string.h>
#include <tss2/tss2_mu.h>

static bool read_selection(const TPML_PCR_SELECTION *banks, uint32_t *out, cc_error *err) {
    const TPMS_PCR_SELECTION *bank = &banks->pcrSelections[0];
    if (banks->count != 1 || bank->hash != TPM2_ALG_SHA256) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the vTPM quote must cover the SHA-256 bank and no other");
    }
    /* tpm2-tss has checked sizeofSelect, and the rest of the array is zero. */
    cc_bytes bitmap = CC_BYTES_OF(bank->pcrSelect);
    return cc_read_le32(&bitmap, "the PCR selection", out, err);
}

bool cc_tpm_quote_parse(cc_bytes message, cc_tpm_quote *out, cc_error *err) {
    TPMS_ATTEST attest = {0};
    size_t used = 0;
    if (message.len == 0 ||
        Tss2_MU_TPMS_ATTEST_Unmarshal(message.data, message.len, &used, &attest) !=
            TSS2_RC_SUCCESS ||
        used != message.len) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the vTPM quote is not exactly one TPMS_ATTEST");
    }
    /* An attestation key signs a caller's bytes too, unless they begin with this value. */
    if (attest.magic != TPM2_GENERATED_VALUE || attest.type != TPM2_ST_ATTEST_QUOTE) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "expected a quote made by a TPM (magic %08x, type %04x), but found %08x "
                       "and %04x",
                       TPM2_GENERATED_VALUE, TPM2_ST_ATTEST_QUOTE, attest.magic, attest.type);
    }
    const TPMS_QUOTE_INFO *info = &attest.attested.quote;
    cc_tpm_quote quote = {.nonce_len = attest.extraData.size};
    if (!read_selection(&info->pcrSelect, &quote.selected, err)) {
        return false;
    }
    if (info->pcrDigest.size != CC_TPM_DIGEST_SIZE || quote.nonce_len > CC_TPM_NONCE_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the vTPM quote needs a SHA-256 digest, and a nonce of at most %d bytes",
                       CC_TPM_NONCE_MAX);
    }
    memcpy(quote.nonce, attest.extraData.buffer, quote.nonce_len);
    memcpy(quote.pcr_digest, info->pcrDigest.buffer, CC_TPM_DIGEST_SIZE);
    *out = quote;
    return true;
}

bool cc_tpm_signature_unwrap(cc_bytes bytes, cc_buffer *out, cc_error *err) {
    static const uint8_t RSASSA_SHA256[] = {0, TPM2_ALG_RSASSA, 0, TPM2_ALG_SHA256};
    TPMT_SIGNATURE wrapped;
    size_t used = 0;
    if (cc_bytes_start_with(bytes, CC_BYTES_OF(RSASSA_SHA256)) &&
        Tss2_MU_TPMT_SIGNATURE_Unmarshal(bytes.data, bytes.len, &used, &wrapped) ==
            TSS2_RC_SUCCESS &&
        used == bytes.len) {
        bytes = (cc_bytes){wrapped.signature.rsassa.sig.buffer, wrapped.signature.rsassa.sig.size};
    }
    return cc_buffer_append(out, bytes, err);
}
