/* The two JSON documents that Intel signs: the TCB info of a platform model (version 3) and the
 * identity of the TDX quoting enclave (version 2). Layout: Intel PCS API v4. */
#ifndef CC_ATTESTATION_TDX_DOCUMENT_H
#define CC_ATTESTATION_TDX_DOCUMENT_H

#include "attestation/core/pool.h"
#include "attestation/tdx/tdx_pck.h"
#include "attestation/tdx/tdx_quote.h"

#define CC_TDX_MAX_LEVELS 256
#define CC_TDX_MAX_MODULES 32

/* The least that a level asks for. A platform's levels use the first three members; those of a
 * module or the QE use the last. */
typedef struct {
    uint8_t sgx[CC_TDX_SVN_COUNT];
    uint16_t pce;
    uint8_t tdx[CC_TDX_SVN_COUNT];
    uint16_t isv;
} cc_tdx_svns;

/* Strings and arrays in these types are borrowed from the document's `json`. */
typedef struct {
    cc_tdx_svns svns;
    time_t date;
    const char *status;
    const json_t *advisories; /* An array of strings, or NULL. */
} cc_tdx_level;

/* Highest first. */
typedef struct {
    cc_tdx_level *at;
    size_t count;
} cc_tdx_levels;

typedef struct {
    const char *id; /* "TDX_01" */
    uint8_t mr_signer[CC_TDX_DIGEST_SIZE];
    uint8_t attributes[8];
    cc_tdx_levels levels;
} cc_tdx_module;

typedef struct {
    cc_tdx_module base_module; /* For major version 0. It has no id and no levels. */
    cc_tdx_module modules[CC_TDX_MAX_MODULES];
    size_t module_count;
} cc_tdx_tcb_info;

typedef struct {
    cc_tdx_qe_report expected; /* Without `svn` and `key_digest`. */
    uint8_t misc_select_mask[4];
    uint8_t attributes_mask[16];
} cc_tdx_qe_identity;

/* Parsed, not verified. */
typedef struct {
    json_t *json;
    time_t issued;
    time_t next_update;
    unsigned evaluation_number;
    cc_tdx_levels levels;
    cc_tdx_tcb_info tcb_info; /* One of these two is filled, by kind. */
    cc_tdx_qe_identity qe_identity;
} cc_tdx_document;

/* "TCB info" or "QE identity". */
const char *cc_tdx_document_name(cc_document_kind kind);

/* Whether a document is about TDX, not SGX, and, if it is a TCB info, about that platform. */
bool cc_tdx_document_applies(const cc_document *source, const cc_tdx_pck *pck);

/* For a document that applies. The result may outlive `source`. */
CC_MUST_USE bool cc_tdx_document_parse(const cc_document *source, cc_tdx_document **out,
                                       cc_error *err);
void cc_tdx_document_free(cc_tdx_document *document);
CC_DEFINE_DROP(cc_tdx_document, cc_tdx_document_free)

#endif
