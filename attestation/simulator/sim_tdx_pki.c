#include "attestation/simulator/sim_tdx_pki.h"

#include <openssl/core_names.h>
#include <string.h>

#include "attestation/tdx/tdx_pck.h"
#include "common/text.h"

#define PKI_FILE "tdx.pem"
#define DER_HEADER_MAX 8

CC_DEFINE_DROP(ASN1_OBJECT, ASN1_OBJECT_free)

const cc_tdx_qe_report cc_sim_tdx_qe = {
    .attributes = {0x11},
    .mr_signer = "cc-sandbox simulated QE signer",
    .product_id = 2,
    .svn = CC_SIM_TDX_CURRENT_SVN,
};

/* Verifiers know each role by the end of its name. An issuer comes before those that it issues. */
static const struct {
    cc_sim_tdx_role issuer;
    cc_sim_cert_spec spec;
} roles[] = {
    [CC_SIM_TDX_ROOT] = {CC_SIM_TDX_ROOT, {"Simulated SGX Root CA", 1, true, .path_length = 1}},
    [CC_SIM_TDX_PLATFORM_CA] = {CC_SIM_TDX_ROOT, {"Simulated SGX PCK Platform CA", 2, .ca = true}},
    [CC_SIM_TDX_PROCESSOR_CA] = {CC_SIM_TDX_ROOT,
                                 {"Simulated SGX PCK Processor CA", 3, .ca = true}},
    [CC_SIM_TDX_TCB_SIGNER] = {CC_SIM_TDX_ROOT, {"Simulated SGX TCB Signing", .serial = 4}},
    [CC_SIM_TDX_PCK] = {CC_SIM_TDX_PLATFORM_CA, {"Simulated SGX PCK Certificate", .serial = 5}},
    [CC_SIM_TDX_ATTESTATION_KEY] = {CC_SIM_TDX_ATTESTATION_KEY, {"Attestation key", .serial = 6}},
};

static bool create(const void *context, cc_sim_identity *identities, cc_error *err) {
    (void)context;
    for (size_t role = 0; role < CC_SIM_TDX_ROLE_COUNT; role++) {
        const cc_sim_identity *issuer =
            roles[role].issuer == role ? NULL : &identities[roles[role].issuer];
        if (!cc_sim_identity_new(issuer, &roles[role].spec, CC_SIM_P256, &identities[role], err)) {
            return false;
        }
    }
    return true;
}

bool cc_sim_tdx_open(const char *folder, cc_sim_tdx **out, cc_error *err) {
    CC_AUTO(cc_sim_tdx) *sim = calloc(1, sizeof *sim);
    if (sim == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_sim_identities_open(folder, PKI_FILE, create, NULL, sim->identities,
                                CC_SIM_TDX_ROLE_COUNT, err)) {
        return false;
    }
    *out = CC_MOVE(sim);
    return true;
}

void cc_sim_tdx_free(cc_sim_tdx *sim) {
    for (size_t role = 0; sim != NULL && role < CC_SIM_TDX_ROLE_COUNT; role++) {
        cc_sim_identity_drop(&sim->identities[role]);
    }
    free(sim);
}

bool cc_sim_tdx_root(const cc_sim_tdx *sim, cc_buffer *out, cc_error *err) {
    return cc_sim_cert_pem(sim->identities[CC_SIM_TDX_ROOT].cert, out, err);
}

bool cc_sim_tdx_chain(const cc_sim_tdx *sim, cc_sim_tdx_role role, cc_buffer *out, cc_error *err) {
    return cc_sim_cert_pem(sim->identities[role].cert, out, err) && cc_sim_tdx_root(sim, out, err);
}

bool cc_sim_tdx_public_key(const cc_sim_tdx *sim, cc_sim_tdx_role role, cc_buffer *out,
                           cc_error *err) {
    uint8_t point[1 + CC_TDX_KEY_SIZE]; /* The first byte says "uncompressed". */
    size_t len = 0;
    if (EVP_PKEY_get_octet_string_param(sim->identities[role].key, OSSL_PKEY_PARAM_PUB_KEY, point,
                                        sizeof point, &len) != 1 ||
        len != sizeof point) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot export a simulated key");
    }
    return cc_buffer_append(out, (cc_bytes){&point[1], CC_TDX_KEY_SIZE}, err);
}

static bool append_der(cc_buffer *out, int tag, cc_bytes contents, cc_error *err) {
    uint8_t header[DER_HEADER_MAX];
    uint8_t *end = header;
    ASN1_put_object(&end, tag == V_ASN1_SEQUENCE, (int)contents.len, tag, V_ASN1_UNIVERSAL);
    return cc_buffer_append(out, (cc_bytes){header, (size_t)(end - header)}, err) &&
           cc_buffer_append(out, contents, err);
}

/* SEQUENCE {OID, value}. The OID is the extension's, then `parent` if it is not 0, then `arc`. */
static bool append_entry(cc_buffer *out, int parent, int arc, int tag, cc_bytes value,
                         cc_error *err) {
    char name[64];
    if (parent != 0) {
        (void)snprintf(name, sizeof name, CC_TDX_SGX_EXTENSION_OID ".%d.%d", parent, arc);
    } else {
        (void)snprintf(name, sizeof name, CC_TDX_SGX_EXTENSION_OID ".%d", arc);
    }
    CC_AUTO(ASN1_OBJECT) *oid = OBJ_txt2obj(name, 1);
    if (oid == NULL) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot encode an OID");
    }
    CC_AUTO(cc_buffer) entry = {0};
    return append_der(&entry, V_ASN1_OBJECT, (cc_bytes){OBJ_get0_data(oid), OBJ_length(oid)},
                      err) &&
           append_der(&entry, tag, value, err) &&
           append_der(out, V_ASN1_SEQUENCE, cc_buffer_bytes(&entry), err);
}

static bool append_svn(cc_buffer *out, int arc, uint8_t svn, cc_error *err) {
    uint8_t padded[] = {0, svn}; /* An INTEGER is signed. */
    return append_entry(out, CC_TDX_PCK_TCB, arc, V_ASN1_INTEGER,
                        svn > INT8_MAX ? CC_BYTES_OF(padded) : CC_BYTES_OF(svn), err);
}

static bool append_tcb(cc_buffer *out, const cc_tdx_pck *pck, cc_error *err) {
    CC_AUTO(cc_buffer) tcb = {0};
    for (int i = 0; i < CC_TDX_SVN_COUNT; i++) {
        if (!append_svn(&tcb, i + 1, pck->sgx_svns[i], err)) {
            return false;
        }
    }
    return append_svn(&tcb, CC_TDX_PCK_TCB_PCE_SVN, (uint8_t)pck->pce_svn, err) &&
           append_entry(&tcb, CC_TDX_PCK_TCB, CC_TDX_PCK_TCB_CPU_SVN, V_ASN1_OCTET_STRING,
                        CC_BYTES_OF(pck->sgx_svns), err) &&
           append_entry(out, 0, CC_TDX_PCK_TCB, V_ASN1_SEQUENCE, cc_buffer_bytes(&tcb), err);
}

static bool append_extension(cc_buffer *out, const cc_tdx_pck *pck, cc_error *err) {
    static const uint8_t standard = 0;
    CC_AUTO(cc_buffer) list = {0};
    const int octets = V_ASN1_OCTET_STRING;
    return append_entry(&list, 0, CC_TDX_PCK_PPID, octets, CC_BYTES_OF(pck->ppid), err) &&
           append_tcb(&list, pck, err) &&
           append_entry(&list, 0, CC_TDX_PCK_PCE_ID, octets, CC_BYTES_OF(pck->pce_id), err) &&
           append_entry(&list, 0, CC_TDX_PCK_FMSPC, octets, CC_BYTES_OF(pck->fmspc), err) &&
           append_entry(&list, 0, CC_TDX_PCK_SGX_TYPE, V_ASN1_ENUMERATED, CC_BYTES_OF(standard),
                        err) &&
           append_der(out, V_ASN1_SEQUENCE, cc_buffer_bytes(&list), err);
}

/* The PPID is the start of the PCK's public key, so each PKI is a machine of its own. */
static bool describe_platform(const cc_sim_tdx *sim, const cc_sim_tdx_platform *platform,
                              cc_tdx_pck *out, cc_error *err) {
    CC_AUTO(cc_buffer) key = {0};
    if (!cc_sim_tdx_public_key(sim, CC_SIM_TDX_PCK, &key, err)) {
        return false;
    }
    memcpy(out->ppid, key.data, sizeof out->ppid);
    memset(out->sgx_svns, CC_SIM_TDX_CURRENT_SVN - platform->out_of_date,
           CC_SIM_TDX_SGX_COMPONENTS);
    out->pce_svn = platform->pce_svn != 0 ? platform->pce_svn : CC_SIM_TDX_CURRENT_SVN;
    return cc_hex_decode_exact(CC_SIM_TDX_FMSPC, "FMSPC", sizeof out->fmspc, out->fmspc, err);
}

bool cc_sim_tdx_pck_chain(const cc_sim_tdx *sim, const cc_sim_tdx_platform *platform,
                          cc_buffer *out, cc_error *err) {
    cc_tdx_pck pck = {0};
    CC_AUTO(cc_buffer) value = {0};
    if (!describe_platform(sim, platform, &pck, err) || !append_extension(&value, &pck, err)) {
        return false;
    }
    cc_sim_extension extension = {CC_TDX_SGX_EXTENSION_OID, .value = cc_buffer_bytes(&value)};
    cc_sim_cert_spec spec = roles[CC_SIM_TDX_PCK].spec;
    spec.extensions = &extension;
    spec.extension_count = 1;
    cc_sim_tdx_role ca = platform->processor_ca ? CC_SIM_TDX_PROCESSOR_CA : CC_SIM_TDX_PLATFORM_CA;
    CC_AUTO(X509) *leaf = NULL;
    return cc_sim_cert_issue(&sim->identities[ca], &spec, sim->identities[CC_SIM_TDX_PCK].key,
                             &leaf, err) &&
           cc_sim_cert_pem(leaf, out, err) && cc_sim_tdx_chain(sim, ca, out, err);
}
