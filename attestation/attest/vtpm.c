#include "attestation/attest/vtpm.h"

#include <string.h>
#include <sys/param.h>
#include <tss2/tss2_esys.h>
#include <tss2/tss2_mu.h>
#include <tss2/tss2_rc.h>
#include <tss2/tss2_tctildr.h>

#include "common/openssl.h"

#define NV_STEP 1024 /* TPM_PT_NV_BUFFER_MAX on Azure. */
#define PCR_STEP 8   /* The most digests in one answer. */
#define QUOTE_TRIES 5

/* A command's three sessions. */
#define NO_SESSIONS ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE
#define EMPTY_PASSWORD ESYS_TR_PASSWORD, ESYS_TR_NONE, ESYS_TR_NONE

CC_DEFINE_DROP(TPM2B_ATTEST, Esys_Free)
CC_DEFINE_DROP(TPM2B_MAX_NV_BUFFER, Esys_Free)
CC_DEFINE_DROP(TPM2B_NV_PUBLIC, Esys_Free)
CC_DEFINE_DROP(TPML_DIGEST, Esys_Free)
CC_DEFINE_DROP(TPMT_SIGNATURE, Esys_Free)

/* Handles are freed with the context. */
struct cc_vtpm {
    TSS2_TCTI_CONTEXT *tcti;
    ESYS_CONTEXT *esys;
};

static bool succeeded(TSS2_RC code, const char *command, cc_error *err) {
    return code == TSS2_RC_SUCCESS ||
           CC_FAIL(err, CC_ERR_SYSTEM, "%s failed: %s", command, Tss2_RC_Decode(code));
}

bool cc_vtpm_open(const char *tcti, cc_vtpm **out, cc_error *err) {
    CC_AUTO(cc_vtpm) *tpm = calloc(1, sizeof *tpm);
    if (tpm == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!succeeded(Tss2_TctiLdr_Initialize(tcti, &tpm->tcti), "connecting", err) ||
        !succeeded(Esys_Initialize(&tpm->esys, tpm->tcti, NULL), "starting tpm2-tss", err)) {
        return CC_FAIL_CONTEXT(err, "cannot open the TPM at %s", tcti);
    }
    *out = CC_MOVE(tpm);
    return true;
}

void cc_vtpm_free(cc_vtpm *tpm) {
    if (tpm != NULL) {
        Esys_Finalize(&tpm->esys);
        Tss2_TctiLdr_Finalize(&tpm->tcti);
        free(tpm);
    }
}

static bool find_handle(cc_vtpm *tpm, uint32_t handle, ESYS_TR *out, cc_error *err) {
    TSS2_RC code = Esys_TR_FromTPMPublic(tpm->esys, handle, NO_SESSIONS, out);
    if (code == (TPM2_RC_HANDLE | TPM2_RC_1)) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "the TPM has nothing at handle 0x%08x", handle);
    }
    return succeeded(code, "looking up a TPM handle", err);
}

bool cc_vtpm_read(cc_vtpm *tpm, uint32_t index, cc_buffer *out, cc_error *err) {
    ESYS_TR handle = ESYS_TR_NONE;
    CC_AUTO(TPM2B_NV_PUBLIC) *public = NULL;
    if (!find_handle(tpm, index, &handle, err) ||
        !succeeded(Esys_NV_ReadPublic(tpm->esys, handle, NO_SESSIONS, &public, NULL),
                   "TPM2_NV_ReadPublic", err)) {
        return false;
    }
    unsigned size = public->nvPublic.dataSize;
    for (unsigned offset = 0; offset < size; offset += NV_STEP) {
        CC_AUTO(TPM2B_MAX_NV_BUFFER) *piece = NULL;
        if (!succeeded(Esys_NV_Read(tpm->esys, ESYS_TR_RH_OWNER, handle, EMPTY_PASSWORD,
                                    (UINT16)MIN(NV_STEP, size - offset), (UINT16)offset, &piece),
                       "TPM2_NV_Read", err) ||
            !cc_buffer_append(out, (cc_bytes){piece->buffer, piece->size}, err)) {
            return false;
        }
    }
    return true;
}

static bool define_index(cc_vtpm *tpm, uint32_t index, UINT16 size, ESYS_TR *out, cc_error *err) {
    TPM2B_NV_PUBLIC public = {.nvPublic = {.nvIndex = index,
                                           .nameAlg = TPM2_ALG_SHA256,
                                           .attributes = TPMA_NV_OWNERREAD | TPMA_NV_OWNERWRITE,
                                           .dataSize = size}};
    return succeeded(Esys_NV_DefineSpace(tpm->esys, ESYS_TR_RH_OWNER, EMPTY_PASSWORD,
                                         &(TPM2B_AUTH){0}, &public, out),
                     "TPM2_NV_DefineSpace", err);
}

bool cc_vtpm_write(cc_vtpm *tpm, uint32_t index, cc_bytes data, cc_error *err) {
    if (data.len > NV_STEP) {
        return CC_FAIL(err, CC_ERR_LIMIT, "an NV write takes at most %d bytes", NV_STEP);
    }
    TPM2B_MAX_NV_BUFFER piece = {.size = (UINT16)data.len};
    memcpy(piece.buffer, data.data, data.len);
    ESYS_TR handle = ESYS_TR_NONE;
    return (find_handle(tpm, index, &handle, err) ||
            (err->code == CC_ERR_NOT_FOUND &&
             define_index(tpm, index, piece.size, &handle, err))) &&
           succeeded(Esys_NV_Write(tpm->esys, ESYS_TR_RH_OWNER, handle, EMPTY_PASSWORD, &piece, 0),
                     "TPM2_NV_Write", err);
}

void cc_vtpm_quote_drop(cc_vtpm_quote *quote) {
    cc_buffer_drop(&quote->message);
    cc_buffer_drop(&quote->signature);
}

/* Bit n of `mask` selects PCR n. */
static TPML_PCR_SELECTION select_pcrs(uint32_t mask) {
    TPML_PCR_SELECTION selection = {
        .count = 1,
        .pcrSelections = {{.hash = TPM2_ALG_SHA256, .sizeofSelect = CC_VTPM_PCR_COUNT / 8}},
    };
    cc_store_le(selection.pcrSelections[0].pcrSelect, CC_VTPM_PCR_COUNT / 8, mask);
    return selection;
}

static bool read_pcrs(cc_vtpm *tpm, cc_vtpm_quote *out, cc_error *err) {
    for (unsigned first = 0; first < CC_VTPM_PCR_COUNT; first += PCR_STEP) {
        TPML_PCR_SELECTION selection = select_pcrs(((1U << PCR_STEP) - 1) << first);
        CC_AUTO(TPML_DIGEST) *values = NULL;
        if (!succeeded(Esys_PCR_Read(tpm->esys, NO_SESSIONS, &selection, NULL, NULL, &values),
                       "TPM2_PCR_Read", err)) {
            return false;
        }
        if (values->count != PCR_STEP) {
            return CC_FAIL(err, CC_ERR_SYSTEM, "the TPM has no SHA-256 bank of %d PCRs",
                           CC_VTPM_PCR_COUNT);
        }
        for (unsigned i = 0; i < PCR_STEP; i++) {
            memcpy(out->pcrs[first + i], values->digests[i].buffer, CC_VTPM_PCR_SIZE);
        }
    }
    return true;
}

static bool sign_pcrs(cc_vtpm *tpm, ESYS_TR key, const TPM2B_DATA *nonce, cc_vtpm_quote *out,
                      cc_error *err) {
    TPMT_SIG_SCHEME scheme = {.scheme = TPM2_ALG_RSASSA, .details.rsassa.hashAlg = TPM2_ALG_SHA256};
    TPML_PCR_SELECTION selection = select_pcrs((1U << CC_VTPM_PCR_COUNT) - 1);
    CC_AUTO(TPM2B_ATTEST) *message = NULL;
    CC_AUTO(TPMT_SIGNATURE) *signature = NULL;
    if (!succeeded(Esys_Quote(tpm->esys, key, EMPTY_PASSWORD, nonce, &scheme, &selection, &message,
                              &signature),
                   "TPM2_Quote", err)) {
        return false;
    }
    if (signature->sigAlg != TPM2_ALG_RSASSA) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the TPM did not sign with RSASSA");
    }
    const TPM2B_PUBLIC_KEY_RSA *bare = &signature->signature.rsassa.sig;
    return cc_buffer_append(&out->message, (cc_bytes){message->attestationData, message->size},
                            err) &&
           cc_buffer_append(&out->signature, (cc_bytes){bare->buffer, bare->size}, err);
}

static bool pcrs_match(const cc_vtpm_quote *quote, bool *out, cc_error *err) {
    TPMS_ATTEST message = {0};
    uint8_t digest[CC_VTPM_PCR_SIZE];
    if (!succeeded(
            Tss2_MU_TPMS_ATTEST_Unmarshal(quote->message.data, quote->message.len, NULL, &message),
            "decoding the quote", err) ||
        !cc_digest(EVP_sha256(), CC_BYTES_OF(quote->pcrs), digest, err)) {
        return false;
    }
    const TPM2B_DIGEST *quoted = &message.attested.quote.pcrDigest;
    *out = message.type == TPM2_ST_ATTEST_QUOTE &&
           cc_bytes_equal((cc_bytes){quoted->buffer, quoted->size}, CC_BYTES_OF(digest));
    return true;
}

bool cc_vtpm_get_quote(cc_vtpm *tpm, uint32_t key, cc_bytes nonce, cc_vtpm_quote *out,
                       cc_error *err) {
    TPM2B_DATA extra = {.size = (UINT16)nonce.len};
    if (nonce.len > sizeof extra.buffer) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a TPM nonce is at most %zu bytes", sizeof extra.buffer);
    }
    memcpy(extra.buffer, nonce.data, nonce.len);
    ESYS_TR handle = ESYS_TR_NONE;
    if (!find_handle(tpm, key, &handle, err)) {
        return false;
    }
    /* The kernel may extend a PCR between the commands: IMA does at each new file it measures. */
    for (int tries = 0; tries < QUOTE_TRIES; tries++) {
        bool match = false;
        cc_vtpm_quote_drop(out);
        if (!sign_pcrs(tpm, handle, &extra, out, err) || !read_pcrs(tpm, out, err) ||
            !pcrs_match(out, &match, err)) {
            return false;
        }
        if (match) {
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_CONFLICT, "the PCRs changed during each of %d quotes; try again",
                   QUOTE_TRIES);
}
