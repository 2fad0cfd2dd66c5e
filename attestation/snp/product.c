#include "attestation/snp/product.h"

#include <stdio.h>
#include <string.h>

#define ABSENT 8

/* Which byte of a TCB_VERSION holds each component (Firmware ABI, section 2.2). */
static const struct {
    const char *name;
    size_t hwid_size;
    unsigned byte_of[CC_SNP_COMPONENT_COUNT];
} products[] = {
    [CC_SNP_MILAN] = {"Milan", 64, {ABSENT, 0, 1, 6, 7}},
    [CC_SNP_GENOA] = {"Genoa", 64, {ABSENT, 0, 1, 6, 7}},
    [CC_SNP_TURIN] = {"Turin", 8, {0, 1, 2, 3, 7}},
};

static const struct {
    uint8_t family, first_model, last_model;
    cc_snp_product product;
} models[] = {
    {0x19, 0x00, 0x0F, CC_SNP_MILAN},
    {0x19, 0x10, 0x1F, CC_SNP_GENOA},
    {0x19, 0xA0, 0xAF, CC_SNP_GENOA}, /* Bergamo and Siena. */
    {0x1A, 0x00, 0x11, CC_SNP_TURIN},
};

const char *cc_snp_product_name(cc_snp_product product) {
    return products[product].name;
}

const char *cc_snp_component_name(cc_snp_component component) {
    static const char *const names[] = {"fmc", "bootloader", "tee", "snp", "microcode"};
    return names[component];
}

static bool is_named(const char *text, const char *name) {
    return strcspn(text, "-") == strlen(name) && strncasecmp(text, name, strlen(name)) == 0;
}

cc_snp_product cc_snp_product_named(const char *name) {
    for (cc_snp_product product = 0; product < CC_SNP_PRODUCT_COUNT; product++) {
        if (is_named(name, products[product].name)) {
            return product;
        }
    }
    return is_named(name, "Bergamo") || is_named(name, "Siena") ? CC_SNP_GENOA
                                                                : CC_SNP_PRODUCT_COUNT;
}

cc_snp_product cc_snp_product_of(cc_snp_cpuid cpuid) {
    for (size_t i = 0; i < CC_COUNT(models); i++) {
        if (cpuid.family == models[i].family && cpuid.model >= models[i].first_model &&
            cpuid.model <= models[i].last_model) {
            return models[i].product;
        }
    }
    return CC_SNP_PRODUCT_COUNT;
}

uint32_t cc_snp_cpuid_number(cc_snp_cpuid cpuid) {
    return (uint32_t)cpuid.family << 16 | (uint32_t)cpuid.model << 8 | cpuid.stepping;
}

size_t cc_snp_hwid_size(cc_snp_product product) {
    return products[product].hwid_size;
}

bool cc_snp_has_component(cc_snp_product product, cc_snp_component component) {
    return products[product].byte_of[component] != ABSENT;
}

cc_snp_tcb cc_snp_tcb_unpack(cc_snp_product product, uint64_t packed) {
    cc_snp_tcb tcb = {0};
    for (cc_snp_component part = 0; part < CC_SNP_COMPONENT_COUNT; part++) {
        if (cc_snp_has_component(product, part)) {
            tcb.level[part] = (uint8_t)(packed >> 8 * products[product].byte_of[part]);
        }
    }
    return tcb;
}

uint64_t cc_snp_tcb_pack(cc_snp_product product, cc_snp_tcb tcb) {
    uint64_t packed = 0;
    for (cc_snp_component part = 0; part < CC_SNP_COMPONENT_COUNT; part++) {
        if (cc_snp_has_component(product, part)) {
            packed |= (uint64_t)tcb.level[part] << 8 * products[product].byte_of[part];
        }
    }
    return packed;
}

char *cc_snp_tcb_text(cc_snp_product product, cc_snp_tcb tcb, char out[CC_SNP_TCB_TEXT_SIZE]) {
    int len = 0;
    for (cc_snp_component part = 0; part < CC_SNP_COMPONENT_COUNT; part++) {
        if (cc_snp_has_component(product, part)) {
            len += snprintf(out + len, (size_t)(CC_SNP_TCB_TEXT_SIZE - len), "%s%s %u",
                            len == 0 ? "" : ", ", cc_snp_component_name(part), tcb.level[part]);
        }
    }
    return out;
}
