/* The simulated TDX module's TDREPORT, and the simulated quoting enclave's quote. */
#include <string.h>

#include "attestation/simulator/sim_tdx_pki.h"

#define AUTH_DATA_SIZE 32
#define XFAM_DEFAULT 0x602e7 /* x87, SSE, AVX, AVX-512, PKRU and AMX. */

/* TDREPORT_STRUCT: Intel TDX Module ABI, 3.9.2 to 3.9.7. */
enum {
    REPORT_TYPE = 0,
    REPORT_VERSION = 2,
    REPORT_TCB_INFO_HASH = 32,
    REPORT_TD_INFO_HASH = 80,
    REPORT_DATA = 128,
    TCB_INFO = 256,
    TCB_INFO_SIZE = 239,
    TCB_INFO_SVN = TCB_INFO + 8,
    TCB_INFO_MR_SEAM = TCB_INFO + 24,
    TCB_INFO_MR_SIGNER = TCB_INFO + 72,
    TCB_INFO_ATTRIBUTES = TCB_INFO + 120,
    TCB_INFO_SVN2 = TCB_INFO + 128,
    TD_INFO = 512,
    TD_INFO_SIZE = 512,
    TD_INFO_XFAM = TD_INFO + 8,
    TD_INFO_MR_TD = TD_INFO + 16,
    TD_INFO_MR_CONFIG_ID = TD_INFO + 64,
    TD_INFO_MR_OWNER = TD_INFO + 112,
    TD_INFO_MR_OWNER_CONFIG = TD_INFO + 160,
    TD_INFO_RTMR = TD_INFO + 208,
    TD_INFO_SERVICE_TD = TD_INFO + 400,
};
#define TCB_INFO_VALID 0x301ff /* Which of its 8-byte words are in use. */

/* An SGX report: Intel TDX DCAP Quoting Library API. */
enum {
    QE_MISC_SELECT = 16,
    QE_ATTRIBUTES = 48,
    QE_MR_SIGNER = 128,
    QE_PRODUCT_ID = 256,
    QE_SVN = 258,
    QE_REPORT_DATA = 320,
};

#define PUT(out, offset, array) memcpy(&(out)[offset], (array), sizeof(array))

cc_tdx_body cc_sim_tdx_default_body(void) {
    cc_tdx_body body = {
        .type = CC_TDX_BODY_1_0,
        .tee_tcb_svn = {[CC_TDX_MODULE_SVN] = CC_SIM_TDX_CURRENT_SVN,
                        [CC_TDX_MODULE_MAJOR] = CC_SIM_TDX_MODULE_MAJOR,
                        [CC_SIM_TDX_MICROCODE_COMPONENT] = CC_SIM_TDX_CURRENT_SVN},
        .td_attributes = CC_TDX_ATTRIBUTE_SEPT_VE_DISABLE,
        .xfam = XFAM_DEFAULT,
    };
    PUT(body.tee_tcb_svn2, 0, body.tee_tcb_svn);
    return body;
}

bool cc_sim_tdx_report(const cc_tdx_body *body, uint8_t out[CC_SIM_TDX_REPORT_SIZE],
                       cc_error *err) {
    memset(out, 0, CC_SIM_TDX_REPORT_SIZE);
    out[REPORT_TYPE] = CC_TDX_TEE_TYPE;
    out[REPORT_VERSION] = !cc_bytes_all_zero(CC_BYTES_OF(body->mr_service_td));
    PUT(out, REPORT_DATA, body->report_data);

    cc_store_le(&out[TCB_INFO], 8, TCB_INFO_VALID);
    PUT(out, TCB_INFO_SVN, body->tee_tcb_svn);
    PUT(out, TCB_INFO_MR_SEAM, body->mr_seam);
    PUT(out, TCB_INFO_MR_SIGNER, body->mr_signer_seam);
    cc_store_le(&out[TCB_INFO_ATTRIBUTES], 8, body->seam_attributes);
    PUT(out, TCB_INFO_SVN2, body->tee_tcb_svn2);

    cc_store_le(&out[TD_INFO], 8, body->td_attributes);
    cc_store_le(&out[TD_INFO_XFAM], 8, body->xfam);
    PUT(out, TD_INFO_MR_TD, body->mr_td);
    PUT(out, TD_INFO_MR_CONFIG_ID, body->mr_config_id);
    PUT(out, TD_INFO_MR_OWNER, body->mr_owner);
    PUT(out, TD_INFO_MR_OWNER_CONFIG, body->mr_owner_config);
    PUT(out, TD_INFO_RTMR, body->rtmr);
    PUT(out, TD_INFO_SERVICE_TD, body->mr_service_td);

    return cc_digest(EVP_sha384(), (cc_bytes){&out[TCB_INFO], TCB_INFO_SIZE},
                     &out[REPORT_TCB_INFO_HASH], err) &&
           cc_digest(EVP_sha384(), (cc_bytes){&out[TD_INFO], TD_INFO_SIZE},
                     &out[REPORT_TD_INFO_HASH], err);
}

static bool append_sized(cc_buffer *out, size_t width, cc_bytes bytes, cc_error *err) {
    return cc_buffer_append_le(out, width, bytes.len, err) && cc_buffer_append(out, bytes, err);
}

static bool append_certification(cc_buffer *out, uint16_t type, const cc_buffer *data,
                                 cc_error *err) {
    return cc_buffer_append_le(out, 2, type, err) &&
           append_sized(out, 4, cc_buffer_bytes(data), err);
}

static bool append_signed_part(cc_buffer *out, unsigned version, const cc_tdx_body *body,
                               cc_error *err) {
    return cc_buffer_append_le(out, 2, version, err) &&
           cc_buffer_append_le(out, 2, CC_TDX_KEY_TYPE_P256, err) &&
           cc_buffer_append_le(out, 4, CC_TDX_TEE_TYPE, err) &&
           cc_buffer_append_zeros(out, 4, err) &&
           cc_buffer_append(out, CC_BYTES_OF(cc_tdx_intel_qe_vendor), err) &&
           cc_buffer_append_zeros(out, CC_TDX_USER_DATA_SIZE, err) &&
           (version == 4 || (cc_buffer_append_le(out, 2, body->type, err) &&
                             cc_buffer_append_le(out, 4, cc_tdx_body_size(body->type), err))) &&
           cc_tdx_body_write(body, out, err);
}

static bool append_qe_certification(cc_buffer *out, const cc_sim_tdx *sim,
                                    const cc_sim_tdx_platform *platform, cc_error *err) {
    uint8_t report[CC_TDX_QE_REPORT_SIZE] = {0};
    PUT(report, QE_MISC_SELECT, cc_sim_tdx_qe.misc_select);
    PUT(report, QE_ATTRIBUTES, cc_sim_tdx_qe.attributes);
    if (!platform->foreign_qe) {
        PUT(report, QE_MR_SIGNER, cc_sim_tdx_qe.mr_signer);
    }
    cc_store_le(&report[QE_PRODUCT_ID], 2, cc_sim_tdx_qe.product_id);
    cc_store_le(&report[QE_SVN], 2, platform->qe_svn != 0 ? platform->qe_svn : cc_sim_tdx_qe.svn);

    static const uint8_t auth_data[AUTH_DATA_SIZE] = {0};
    CC_AUTO(cc_buffer) vouched = {0};
    CC_AUTO(cc_buffer) chain = {0};
    return cc_sim_tdx_public_key(sim, CC_SIM_TDX_ATTESTATION_KEY, &vouched, err) &&
           cc_buffer_append(&vouched, CC_BYTES_OF(auth_data), err) &&
           cc_digest(EVP_sha256(), cc_buffer_bytes(&vouched), &report[QE_REPORT_DATA], err) &&
           cc_buffer_append(out, CC_BYTES_OF(report), err) &&
           cc_sim_sign(sim->identities[CC_SIM_TDX_PCK].key, CC_BYTES_OF(report), out, err) &&
           append_sized(out, 2, CC_BYTES_OF(auth_data), err) &&
           cc_sim_tdx_pck_chain(sim, platform, &chain, err) &&
           cc_buffer_append_zeros(&chain, 1, err) &&
           append_certification(out, CC_TDX_CERTIFICATION_PCK_CHAIN, &chain, err);
}

bool cc_sim_tdx_quote(const cc_sim_tdx *sim, const cc_sim_tdx_platform *platform,
                      const cc_tdx_body *body, cc_buffer *out, cc_error *err) {
    static const cc_sim_tdx_platform defaults = {0};
    platform = platform != NULL ? platform : &defaults;
    unsigned least = body->type == CC_TDX_BODY_1_0 ? 4 : 5;
    unsigned version = platform->version != 0 ? platform->version : least;
    if (cc_tdx_body_size(body->type) == 0 || version < least || version > 5) {
        return CC_FAIL(err, CC_ERR_USAGE, "there is no TD quote of version %u with body type %u",
                       version, body->type);
    }
    CC_AUTO(cc_buffer) signed_part = {0};
    CC_AUTO(cc_buffer) certification = {0};
    CC_AUTO(cc_buffer) signature = {0};
    return append_signed_part(&signed_part, version, body, err) &&
           append_qe_certification(&certification, sim, platform, err) &&
           cc_sim_sign(sim->identities[CC_SIM_TDX_ATTESTATION_KEY].key,
                       cc_buffer_bytes(&signed_part), &signature, err) &&
           cc_sim_tdx_public_key(sim, CC_SIM_TDX_ATTESTATION_KEY, &signature, err) &&
           append_certification(&signature, CC_TDX_CERTIFICATION_QE_REPORT, &certification, err) &&
           cc_buffer_append(out, cc_buffer_bytes(&signed_part), err) &&
           append_sized(out, 4, cc_buffer_bytes(&signature), err);
}
