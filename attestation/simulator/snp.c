#include "attestation/simulator/snp.h"

#include <string.h>

#include "attestation/snp/leaf.h"
#include "attestation/snp/table.h"

#define CLOUD "CN=simulated-cloud.invalid"
#define EXTENSIONS_MAX (3 + CC_SNP_COMPONENT_COUNT)

/* VCEK is certified for the default report, so that a launch need not wait for RSA. */
enum {
    ARK,
    ASK,
    ASVK,
    VCEK,
    IDENTITY_COUNT
};

struct cc_sim_snp {
    cc_snp_product product;
    cc_sim_identity identities[IDENTITY_COUNT];
    uint8_t chip_id[64];
};

/* Real steppings, at levels that meet every row of floors.json. */
static const struct {
    cc_snp_cpuid cpuid;
    cc_snp_tcb tcb;
} platforms[] = {
    [CC_SNP_MILAN] = {{0x19, 0x01, 1}, {{0, 4, 0, 29, 222}}},
    [CC_SNP_GENOA] = {{0x19, 0x11, 1}, {{0, 12, 0, 30, 91}}},
    [CC_SNP_TURIN] = {{0x1A, 0x02, 1}, {{1, 3, 2, 8, 118}}},
};

#define MITIGATIONS 0x1FFF

/* The chip's id is a digest of its key, so it needs no storage and differs between PKIs. */
static bool derive_chip_id(EVP_PKEY *key, cc_snp_product product, uint8_t out[64], cc_error *err) {
    uint8_t *point = NULL;
    size_t len = EVP_PKEY_get1_encoded_public_key(key, &point);
    bool ok = len > 0 ? cc_digest(EVP_sha512(), (cc_bytes){point, len}, out, err)
                      : CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot read the VCEK");
    OPENSSL_free(point);
    memset(out + cc_snp_hwid_size(product), 0, 64 - cc_snp_hwid_size(product));
    return ok;
}

typedef struct {
    cc_sim_extension items[EXTENSIONS_MAX];
    uint8_t values[EXTENSIONS_MAX][2 + CC_NAME_SIZE];
    size_t count;
} extension_list;

/* Adds a DER value of fewer than CC_NAME_SIZE bytes. */
static void add_value(extension_list *list, const char *oid, uint8_t tag, cc_bytes contents) {
    uint8_t *value = list->values[list->count];
    value[0] = tag;
    value[1] = (uint8_t)contents.len;
    memcpy(value + 2, contents.data, contents.len);
    list->items[list->count++] = (cc_sim_extension){oid, {value, 2 + contents.len}, false};
}

static void add_integer(extension_list *list, const char *oid, uint8_t number) {
    const uint8_t padded[] = {0, number};
    size_t len = number >= 0x80 ? 2 : 1;
    add_value(list, oid, V_ASN1_INTEGER, (cc_bytes){padded + 2 - len, len});
}

static bool issue_leaf(const cc_sim_snp *sim, const cc_snp_report *report, X509 **out,
                       cc_error *err) {
    cc_snp_product product = sim->product;
    bool vlek = cc_snp_report_by_vlek(report);
    extension_list list = {0};
    add_integer(&list, CC_SNP_OID_STRUCT_VERSION, product == CC_SNP_TURIN);
    add_value(
        &list, CC_SNP_OID_PRODUCT, V_ASN1_IA5STRING,
        cc_bytes_of_text(product == CC_SNP_MILAN ? "Milan-B0" : cc_snp_product_name(product)));
    cc_snp_tcb tcb = cc_snp_tcb_unpack(product, report->reported_tcb);
    for (cc_snp_component part = 0; part < CC_SNP_COMPONENT_COUNT; part++) {
        if (cc_snp_has_component(product, part)) {
            add_integer(&list, cc_snp_component_oid(part), tcb.level[part]);
        }
    }
    if (vlek) {
        add_value(&list, CC_SNP_OID_CSP_ID, V_ASN1_IA5STRING, cc_bytes_of_text(CLOUD));
    } else {
        list.items[list.count++] = (cc_sim_extension){
            CC_SNP_OID_HWID, {report->chip_id, cc_snp_hwid_size(product)}, false};
    }
    cc_sim_cert_spec spec = {
        .common_name = vlek ? "SEV-VLEK" : "SEV-VCEK",
        .extensions = list.items,
        .extension_count = list.count,
    };
    return cc_sim_cert_issue(&sim->identities[vlek ? ASVK : ASK], &spec, sim->identities[VCEK].key,
                             out, err);
}

static bool create(const void *context, cc_sim_identity *ids, cc_error *err) {
    cc_sim_snp draft = {.product = *(const cc_snp_product *)context};
    char names[3][CC_NAME_SIZE];
    (void)snprintf(names[ARK], CC_NAME_SIZE, "ARK-%s", cc_snp_product_name(draft.product));
    (void)cc_snp_issuer_name(draft.product, false, names[ASK]);
    (void)cc_snp_issuer_name(draft.product, true, names[ASVK]);
    for (size_t i = ARK; i <= ASVK; i++) {
        cc_sim_cert_spec spec = {.common_name = names[i],
                                 .serial = 0x10000 + i,
                                 .ca = true,
                                 .path_length = i == ARK ? -1 : 0};
        if (!cc_sim_identity_new(i == ARK ? NULL : &ids[ARK], &spec, CC_SIM_RSA4096, &ids[i],
                                 err)) {
            return false;
        }
    }
    if (!cc_sim_key_new(CC_SIM_P384, &ids[VCEK].key, err) ||
        !derive_chip_id(ids[VCEK].key, draft.product, draft.chip_id, err)) {
        return false;
    }
    memcpy(draft.identities, ids, sizeof draft.identities);
    cc_snp_report report = cc_sim_snp_report(&draft);
    return issue_leaf(&draft, &report, &ids[VCEK].cert, err);
}

bool cc_sim_snp_open(const char *folder, cc_snp_product product, cc_sim_snp **out, cc_error *err) {
    CC_AUTO(cc_sim_snp) *sim = calloc(1, sizeof *sim);
    if (sim == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    sim->product = product;
    char name[32];
    (void)snprintf(name, sizeof name, "snp-%s.pki", cc_snp_product_name(product));
    if (!cc_sim_identities_open(folder, name, create, &product, sim->identities, IDENTITY_COUNT,
                                err) ||
        !derive_chip_id(sim->identities[VCEK].key, product, sim->chip_id, err)) {
        return false;
    }
    *out = CC_MOVE(sim);
    return true;
}

void cc_sim_snp_free(cc_sim_snp *sim) {
    for (size_t i = 0; sim != NULL && i < IDENTITY_COUNT; i++) {
        cc_sim_identity_drop(&sim->identities[i]);
    }
    free(sim);
}

cc_snp_report cc_sim_snp_report(const cc_sim_snp *sim) {
    cc_snp_report report = {
        .version = 5,
        .signature_algo = CC_SNP_ECDSA_P384_SHA384,
        .key_info = CC_SNP_KEY_INFO_VCEK,
        .policy = CC_SNP_POLICY_DEFAULT,
        .platform_info = CC_SNP_PLATFORM_ALIAS_CHECKED,
        .cpuid = platforms[sim->product].cpuid,
        .current_firmware = {.major = 1, .minor = 58},
        .committed_firmware = {.major = 1, .minor = 58},
        .launch_mit_vector = MITIGATIONS,
        .current_mit_vector = MITIGATIONS,
    };
    memcpy(report.chip_id, sim->chip_id, sizeof report.chip_id);
    memset(report.report_id_ma, 0xFF, sizeof report.report_id_ma); /* No migration agent. */
    cc_sim_snp_set_tcb(sim, platforms[sim->product].tcb, &report);
    return report;
}

void cc_sim_snp_set_tcb(const cc_sim_snp *sim, cc_snp_tcb tcb, cc_snp_report *report) {
    report->current_tcb = report->reported_tcb = report->committed_tcb = report->launch_tcb =
        cc_snp_tcb_pack(sim->product, tcb);
}

bool cc_sim_snp_sign(const cc_sim_snp *sim, const cc_snp_report *report, cc_buffer *out,
                     cc_error *err) {
    uint8_t raw[CC_SNP_REPORT_SIZE];
    cc_snp_report_write(report, raw);
    CC_AUTO(cc_buffer) signature = {0};
    if (!cc_sim_sign(sim->identities[VCEK].key, (cc_bytes){raw, CC_SNP_SIGNED_SIZE}, &signature,
                     err)) {
        return false;
    }
    cc_snp_report done = *report;
    for (size_t i = 0; i < CC_SNP_SCALAR_SIZE; i++) {
        done.signature_r[i] = signature.data[CC_SNP_SCALAR_SIZE - 1 - i];
        done.signature_s[i] = signature.data[2 * CC_SNP_SCALAR_SIZE - 1 - i];
    }
    cc_snp_report_write(&done, raw);
    return cc_buffer_append(out, CC_BYTES_OF(raw), err);
}

bool cc_sim_snp_leaf(const cc_sim_snp *sim, const cc_snp_report *report, cc_buffer *out,
                     cc_error *err) {
    if (!cc_snp_report_by_vlek(report) &&
        report->reported_tcb == cc_sim_snp_report(sim).reported_tcb &&
        memcmp(report->chip_id, sim->chip_id, sizeof sim->chip_id) == 0) {
        return cc_sim_cert_der(sim->identities[VCEK].cert, out, err);
    }
    CC_AUTO(X509) *cert = NULL;
    return issue_leaf(sim, report, &cert, err) && cc_sim_cert_der(cert, out, err);
}

bool cc_sim_snp_table(const cc_sim_snp *sim, const cc_snp_report *report, bool revoke_ask,
                      cc_buffer *out, cc_error *err) {
    bool vlek = cc_snp_report_by_vlek(report);
    const cc_snp_table_kind kinds[] = {vlek ? CC_SNP_TABLE_VLEK : CC_SNP_TABLE_VCEK,
                                       CC_SNP_TABLE_ASK, CC_SNP_TABLE_ARK, CC_SNP_TABLE_CRL};
    const X509 *issuer = sim->identities[vlek ? ASVK : ASK].cert;
    cc_sim_crl_spec crl = {.revoked = revoke_ask ? issuer : NULL};
    CC_AUTO(cc_buffer) items = {0};
    for (size_t i = 0; i < CC_COUNT(kinds); i++) {
        size_t start = items.len;
        bool ok = i == 0   ? cc_sim_snp_leaf(sim, report, &items, err)
                  : i == 1 ? cc_sim_cert_der(issuer, &items, err)
                  : i == 2 ? cc_sim_cert_der(sim->identities[ARK].cert, &items, err)
                           : cc_sim_crl_issue(&sim->identities[ARK], &crl, &items, err);
        size_t offset = (CC_COUNT(kinds) + 1) * CC_SNP_TABLE_ENTRY_SIZE + start;
        if (!ok || !cc_buffer_append(out, cc_snp_table_guid(kinds[i]), err) ||
            !cc_buffer_append_le(out, 4, offset, err) ||
            !cc_buffer_append_le(out, 4, items.len - start, err)) {
            return false;
        }
    }
    return cc_buffer_append_zeros(out, CC_SNP_TABLE_ENTRY_SIZE, err) &&
           cc_buffer_append(out, cc_buffer_bytes(&items), err);
}

bool cc_sim_snp_root(const cc_sim_snp *sim, cc_buffer *out, cc_error *err) {
    return cc_sim_cert_pem(sim->identities[ARK].cert, out, err);
}

bool cc_sim_snp_chain(const cc_sim_snp *sim, bool vlek, cc_buffer *out, cc_error *err) {
    return cc_sim_cert_pem(sim->identities[vlek ? ASVK : ASK].cert, out, err) &&
           cc_sim_snp_root(sim, out, err);
}

bool cc_sim_snp_crl(const cc_sim_snp *sim, bool revoke_ask, time_t next_update, cc_buffer *out,
                    cc_error *err) {
    cc_sim_crl_spec spec = {.next_update = next_update,
                            .revoked = revoke_ask ? sim->identities[ASK].cert : NULL};
    return cc_sim_crl_issue(&sim->identities[ARK], &spec, out, err);
}
