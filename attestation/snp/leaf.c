#include "attestation/snp/leaf.h"

#include <openssl/err.h>
#include <string.h>

#include "common/text.h"

CC_DEFINE_DROP(ASN1_STRING, ASN1_STRING_free)

const char *cc_snp_component_oid(cc_snp_component component) {
    static const char *const oids[] = {
        [CC_SNP_FMC] = "1.3.6.1.4.1.3704.1.3.9",
        [CC_SNP_BOOTLOADER] = "1.3.6.1.4.1.3704.1.3.1",
        [CC_SNP_TEE] = "1.3.6.1.4.1.3704.1.3.2",
        [CC_SNP_SNP] = "1.3.6.1.4.1.3704.1.3.3",
        [CC_SNP_MICROCODE] = "1.3.6.1.4.1.3704.1.3.8",
    };
    return oids[component];
}

/* An extension that holds one DER value of a string-like type, or NULL. */
static ASN1_STRING *read_extension(const cc_cert *cert, const char *oid, const ASN1_ITEM *type) {
    cc_bytes der;
    if (!cc_cert_extension(cert, oid, &der)) {
        return NULL;
    }
    const uint8_t *end = der.data;
    CC_AUTO(ASN1_STRING) *value = (ASN1_STRING *)ASN1_item_d2i(NULL, &end, (long)der.len, type);
    ERR_clear_error();
    return end == der.data + der.len ? CC_MOVE(value) : NULL;
}

static bool read_text(const cc_cert *cert, const char *oid, char out[CC_NAME_SIZE]) {
    CC_AUTO(ASN1_STRING) *text = read_extension(cert, oid, ASN1_ITEM_rptr(ASN1_IA5STRING));
    if (text == NULL) {
        return false;
    }
    (void)snprintf(out, CC_NAME_SIZE, "%.*s", ASN1_STRING_length(text),
                   ASN1_STRING_get0_data(text));
    cc_text_clean(out);
    return true;
}

/* A DER INTEGER, so a level from 128 up takes two bytes. */
static bool read_level(const cc_cert *cert, cc_snp_component component, uint8_t *out) {
    CC_AUTO(ASN1_STRING) *integer =
        read_extension(cert, cc_snp_component_oid(component), ASN1_ITEM_rptr(ASN1_INTEGER));
    long level = integer == NULL ? -1 : ASN1_INTEGER_get(integer);
    *out = (uint8_t)level;
    return level >= 0 && level <= UINT8_MAX;
}

bool cc_snp_leaf_read(const cc_cert *cert, cc_snp_leaf *out) {
    char product[CC_NAME_SIZE];
    if (!read_text(cert, CC_SNP_OID_PRODUCT, product)) {
        return false;
    }
    cc_snp_leaf leaf = {.cert = cert, .product = cc_snp_product_named(product)};
    leaf.vlek = read_text(cert, CC_SNP_OID_CSP_ID, leaf.cloud);
    /* The hwID is bare bytes. To look for DER in it misreads the ids that begin like a tag. */
    bool vcek = cc_cert_extension(cert, CC_SNP_OID_HWID, &leaf.hwid);
    if (leaf.product == CC_SNP_PRODUCT_COUNT || vcek == leaf.vlek ||
        (vcek && leaf.hwid.len < cc_snp_hwid_size(leaf.product))) {
        return false;
    }
    for (cc_snp_component part = 0; part < CC_SNP_COMPONENT_COUNT; part++) {
        if (cc_snp_has_component(leaf.product, part) &&
            !read_level(cert, part, &leaf.tcb.level[part])) {
            return false;
        }
    }
    *out = leaf;
    return true;
}

cc_snp_fit cc_snp_leaf_fit(const cc_snp_leaf *leaf, const cc_snp_report *report) {
    if (leaf->vlek != cc_snp_report_by_vlek(report)) {
        return CC_SNP_OTHER_KIND;
    }
    /* If the host masks the chip id, only the signature can tell whose report it is. */
    cc_bytes chip = CC_BYTES_OF(report->chip_id);
    bool named = cc_snp_cpuid_number(report->cpuid) != 0;
    if ((named && cc_snp_product_of(report->cpuid) != leaf->product) ||
        (!leaf->vlek && !cc_bytes_all_zero(chip) && !cc_bytes_start_with(chip, leaf->hwid))) {
        return CC_SNP_OTHER_CHIP;
    }
    cc_snp_tcb reported = cc_snp_tcb_unpack(leaf->product, report->reported_tcb);
    return memcmp(&reported, &leaf->tcb, sizeof reported) == 0 ? CC_SNP_FITS : CC_SNP_OTHER_TCB;
}

char *cc_snp_issuer_name(cc_snp_product product, bool vlek, char out[CC_NAME_SIZE]) {
    (void)snprintf(out, CC_NAME_SIZE, "SEV-%s%s", vlek ? "VLEK-" : "",
                   cc_snp_product_name(product));
    return out;
}
