#include "host/broker/state/tpm.h"

#include <openssl/crypto.h>
#include <string.h>
#include <tss2/tss2_esys.h>
#include <tss2/tss2_mu.h>
#include <tss2/tss2_rc.h>
#include <tss2/tss2_tctildr.h>

#include "common/text.h"

#define NO_SESSIONS ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE
#define ONLY(session) (session), ESYS_TR_NONE, ESYS_TR_NONE

CC_DEFINE_DROP(TPM2B_DIGEST, Esys_Free)
CC_DEFINE_DROP(TPM2B_NAME, Esys_Free)
CC_DEFINE_DROP(TPM2B_PRIVATE, Esys_Free)
CC_DEFINE_DROP(TPM2B_PUBLIC, Esys_Free)
CC_DEFINE_DROP(TPML_PCR_SELECTION, Esys_Free)

typedef struct {
    TSS2_TCTI_CONTEXT *tcti;
    ESYS_CONTEXT *esys;
    ESYS_TR loaded[4]; /* Without a resource manager, the TPM would keep them. */
    size_t loaded_count;
    ESYS_TR parent;
    TPM2B_NAME *parent_name;
} tpm;

static void tpm_drop(tpm *self) {
    while (self->loaded_count > 0) {
        (void)Esys_FlushContext(self->esys, self->loaded[--self->loaded_count]);
    }
    Esys_Free(self->parent_name);
    Esys_Finalize(&self->esys);
    Tss2_TctiLdr_Finalize(&self->tcti);
}

static bool succeeded(TSS2_RC code, const char *step, cc_error *err) {
    return code == TSS2_RC_SUCCESS ||
           CC_FAIL(err, CC_ERR_SYSTEM, "%s failed: %s", step, Tss2_RC_Decode(code));
}

static bool flush_later(tpm *self, const ESYS_TR *handle) {
    self->loaded[self->loaded_count++] = *handle;
    return true;
}

/* The parent is the storage key of TCG's Provisioning Guidance, which a TPM derives anew from its
 * seed each time. */
static bool tpm_open(tpm *self, const char *tcti, cc_error *err) {
    static const TPM2B_PUBLIC storage_key = {
        .publicArea = {.type = TPM2_ALG_ECC,
                       .nameAlg = TPM2_ALG_SHA256,
                       .objectAttributes = TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT |
                                           TPMA_OBJECT_SENSITIVEDATAORIGIN |
                                           TPMA_OBJECT_USERWITHAUTH | TPMA_OBJECT_NODA |
                                           TPMA_OBJECT_RESTRICTED | TPMA_OBJECT_DECRYPT,
                       .parameters.eccDetail = {.symmetric = {TPM2_ALG_AES,
                                                              {.aes = 128},
                                                              {.aes = TPM2_ALG_CFB}},
                                                .scheme.scheme = TPM2_ALG_NULL,
                                                .curveID = TPM2_ECC_NIST_P256,
                                                .kdf.scheme = TPM2_ALG_NULL},
                       .unique.ecc = {.x.size = 32, .y.size = 32}}};
    /* Given no name, tpm2-tss would try every device and port that it knows. */
    if (tcti[0] == '\0') {
        return CC_FAIL(err, CC_ERR_USAGE, "name the TPM, as in device:/dev/tpmrm0");
    }
    /* It would also log what is reported here. No thread has started yet. */
    (void)setenv("TSS2_LOG", "all+none", 0);
    return (succeeded(Tss2_TctiLdr_Initialize(tcti, &self->tcti), "connecting", err) &&
            succeeded(Esys_Initialize(&self->esys, self->tcti, NULL), "starting tpm2-tss", err) &&
            succeeded(Esys_CreatePrimary(self->esys, ESYS_TR_RH_OWNER, ONLY(ESYS_TR_PASSWORD),
                                         &(TPM2B_SENSITIVE_CREATE){0}, &storage_key, NULL,
                                         &(TPML_PCR_SELECTION){0}, &self->parent, NULL, NULL, NULL,
                                         NULL),
                      "TPM2_CreatePrimary", err) &&
            flush_later(self, &self->parent) &&
            succeeded(Esys_TR_GetName(self->esys, self->parent, &self->parent_name),
                      "naming the storage key", err)) ||
           CC_FAIL_CONTEXT(err, "cannot use the TPM at %s", tcti);
}

/* It is salted with the parent key. `direction` says which parameter it encrypts. */
static bool start_session(tpm *self, TPM2_SE type, TPMA_SESSION direction, ESYS_TR *out,
                          cc_error *err) {
    static const TPMT_SYM_DEF cipher = {TPM2_ALG_AES, {.aes = 128}, {.aes = TPM2_ALG_CFB}};
    return succeeded(Esys_StartAuthSession(self->esys, self->parent, ESYS_TR_NONE, NO_SESSIONS,
                                           NULL, type, &cipher, TPM2_ALG_SHA256, out),
                     "TPM2_StartAuthSession", err) &&
           flush_later(self, out) &&
           succeeded(Esys_TRSess_SetAttributes(self->esys, *out,
                                               TPMA_SESSION_CONTINUESESSION | direction, 0xff),
                     "setting up a session", err);
}

static TPML_PCR_SELECTION select_pcrs(uint32_t pcrs) {
    TPML_PCR_SELECTION selection = {1, {{TPM2_ALG_SHA256, CC_TPM_PCR_COUNT / 8, {0}}}};
    cc_store_le(selection.pcrSelections[0].pcrSelect, CC_TPM_PCR_COUNT / 8, pcrs);
    return selection;
}

/* With an empty digest, the TPM takes the PCRs as they are. */
static bool apply_policy(tpm *self, ESYS_TR session, uint32_t pcrs, cc_error *err) {
    TPML_PCR_SELECTION selection = select_pcrs(pcrs);
    return succeeded(
        Esys_PolicyPCR(self->esys, session, NO_SESSIONS, &(TPM2B_DIGEST){0}, &selection),
        "TPM2_PolicyPCR", err);
}

/* A TPM drops from a policy, without a word, the PCRs of a bank that is turned off. */
static bool check_bank(tpm *self, uint32_t pcrs, cc_error *err) {
    TPML_PCR_SELECTION wanted = select_pcrs(pcrs);
    CC_AUTO(TPML_PCR_SELECTION) *found = NULL;
    return pcrs == 0 ||
           (succeeded(Esys_PCR_Read(self->esys, NO_SESSIONS, &wanted, NULL, &found, NULL),
                      "TPM2_PCR_Read", err) &&
            ((found->count == 1 &&
              !cc_bytes_all_zero(CC_BYTES_OF(found->pcrSelections[0].pcrSelect))) ||
             CC_FAIL(err, CC_ERR_NOT_FOUND, "the TPM has no SHA-256 PCRs")));
}

static bool describe_object(tpm *self, uint32_t pcrs, TPM2B_PUBLIC *out, cc_error *err) {
    ESYS_TR trial = ESYS_TR_NONE;
    CC_AUTO(TPM2B_DIGEST) *policy = NULL;
    if (!check_bank(self, pcrs, err) || !start_session(self, TPM2_SE_TRIAL, 0, &trial, err) ||
        !apply_policy(self, trial, pcrs, err) ||
        !succeeded(Esys_PolicyGetDigest(self->esys, trial, NO_SESSIONS, &policy),
                   "TPM2_PolicyGetDigest", err)) {
        return false;
    }
    out->publicArea =
        (TPMT_PUBLIC){.type = TPM2_ALG_KEYEDHASH,
                      .nameAlg = TPM2_ALG_SHA256,
                      .objectAttributes = TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT |
                                          TPMA_OBJECT_NODA | TPMA_OBJECT_ADMINWITHPOLICY,
                      .authPolicy = *policy,
                      .parameters.keyedHashDetail.scheme.scheme = TPM2_ALG_NULL};
    return true;
}

static cc_bytes parent_name(const tpm *self) {
    return (cc_bytes){self->parent_name->name, self->parent_name->size};
}

static void TPM2B_SENSITIVE_CREATE_drop(TPM2B_SENSITIVE_CREATE *sensitive) {
    OPENSSL_cleanse(sensitive, sizeof *sensitive);
}

static void TPM2B_SENSITIVE_DATA_drop(TPM2B_SENSITIVE_DATA **data) {
    if (*data != NULL) {
        OPENSSL_cleanse(*data, sizeof **data);
        Esys_Free(*data);
    }
}

bool cc_tpm_wrap(const char *tcti, uint32_t pcrs, cc_bytes key, json_t **wrapped, cc_error *err) {
    CC_AUTO(tpm) self = {0};
    CC_AUTO(TPM2B_SENSITIVE_CREATE) sensitive = {.sensitive.data.size = (UINT16)key.len};
    CC_AUTO(TPM2B_PRIVATE) *private = NULL;
    CC_AUTO(TPM2B_PUBLIC) *public = NULL;
    TPM2B_PUBLIC template = {0};
    ESYS_TR session = ESYS_TR_NONE;
    uint8_t object[sizeof *public + sizeof *private];
    size_t len = 0;
    return cc_read_copy(&key, "the key", key.len, sensitive.sensitive.data.buffer, err) &&
           tpm_open(&self, tcti, err) && describe_object(&self, pcrs, &template, err) &&
           start_session(&self, TPM2_SE_HMAC, TPMA_SESSION_DECRYPT, &session, err) &&
           succeeded(Esys_Create(self.esys, self.parent, ONLY(session), &sensitive, &template, NULL,
                                 &(TPML_PCR_SELECTION){0}, &private, &public, NULL, NULL, NULL),
                     "TPM2_Create", err) &&
           succeeded(Tss2_MU_TPM2B_PUBLIC_Marshal(public, object, sizeof object, &len),
                     "encoding the sealed key", err) &&
           succeeded(Tss2_MU_TPM2B_PRIVATE_Marshal(private, object, sizeof object, &len),
                     "encoding the sealed key", err) &&
           cc_json_pack(wrapped, err, "{s:s, s:i, s:o, s:o}", "tcti", tcti, "pcrs", (int)pcrs,
                        "parent", cc_json_hex(parent_name(&self)), "object",
                        cc_json_hex((cc_bytes){object, len}));
}

/* The parent's name is checked before a session is salted with it, or a device on the bus could
 * offer a key of its own, and read the session. */
static bool load(tpm *self, const char *parent_hex, const char *object_hex, ESYS_TR *out,
                 cc_error *err) {
    CC_AUTO(cc_buffer) parent = {0};
    CC_AUTO(cc_buffer) object = {0};
    TPM2B_PUBLIC public = {0};
    TPM2B_PRIVATE private = {0};
    size_t at = 0;
    return cc_hex_decode(cc_bytes_of_text(parent_hex), "parent", &parent, err) &&
           cc_hex_decode(cc_bytes_of_text(object_hex), "object", &object, err) &&
           (cc_bytes_equal(cc_buffer_bytes(&parent), parent_name(self)) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED,
                    "it was sealed to another TPM, or this one was cleared")) &&
           succeeded(Tss2_MU_TPM2B_PUBLIC_Unmarshal(object.data, object.len, &at, &public),
                     "reading the sealed key", err) &&
           succeeded(Tss2_MU_TPM2B_PRIVATE_Unmarshal(object.data, object.len, &at, &private),
                     "reading the sealed key", err) &&
           succeeded(
               Esys_Load(self->esys, self->parent, ONLY(ESYS_TR_PASSWORD), &private, &public, out),
               "TPM2_Load", err) &&
           flush_later(self, out);
}

bool cc_tpm_unwrap(json_t *wrapped, cc_buffer *key, cc_error *err) {
    const char *tcti = NULL;
    const char *parent = NULL;
    const char *object = NULL;
    int pcrs = 0;
    CC_AUTO(tpm) self = {0};
    ESYS_TR loaded = ESYS_TR_NONE;
    ESYS_TR session = ESYS_TR_NONE;
    if (!cc_json_unpack(wrapped, "the key file", err, "{s:s, s:i, s:s, s:s}", "tcti", &tcti, "pcrs",
                        &pcrs, "parent", &parent, "object", &object) ||
        !tpm_open(&self, tcti, err) || !load(&self, parent, object, &loaded, err) ||
        !start_session(&self, TPM2_SE_POLICY, TPMA_SESSION_ENCRYPT, &session, err) ||
        !apply_policy(&self, session, (uint32_t)pcrs, err)) {
        return false;
    }
    CC_AUTO(TPM2B_SENSITIVE_DATA) *data = NULL;
    TSS2_RC code = Esys_Unseal(self.esys, loaded, ONLY(session), &data);
    if (code == (TPM2_RC_POLICY_FAIL | TPM2_RC_S | TPM2_RC_1)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the TPM's PCRs have changed since it was sealed: boot as you did then");
    }
    return succeeded(code, "TPM2_Unseal", err) &&
           cc_buffer_append(key, (cc_bytes){data->buffer, data->size}, err);
}
