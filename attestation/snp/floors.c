#include "attestation/snp/floors.h"

#include <string.h>

#include "attestation/core/settings.h"
#include "common/text.h"

bool cc_snp_product_parse(const char *name, cc_snp_product *out, cc_error *err) {
    *out = cc_snp_product_named(name);
    return (*out != CC_SNP_PRODUCT_COUNT && strcasecmp(name, cc_snp_product_name(*out)) == 0) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "'%.40s' is not a product; expected Milan, Genoa (which covers Bergamo and "
                   "Siena) or Turin",
                   name);
}

bool cc_snp_tcb_raise(cc_snp_tcb *tcb, cc_snp_product product, json_t *levels, cc_error *err) {
    if (!json_is_object(levels)) {
        return CC_FAIL(err, CC_ERR_USAGE, "expected an object such as {\"snp\": 27}");
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (levels, name, value) {
        cc_snp_component part = 0;
        while (part < CC_SNP_COMPONENT_COUNT && strcmp(name, cc_snp_component_name(part)) != 0) {
            part++;
        }
        if (part == CC_SNP_COMPONENT_COUNT || !cc_snp_has_component(product, part)) {
            return CC_FAIL(err, CC_ERR_USAGE,
                           "unknown key '%.40s'; expected bootloader, tee, snp, microcode, or on "
                           "Turin fmc",
                           name);
        }
        uint32_t level = 0;
        if (!cc_setting_number(value, UINT8_MAX, &level, err)) {
            return CC_FAIL_CONTEXT(err, "%s", name);
        }
        tcb->level[part] = level > tcb->level[part] ? (uint8_t)level : tcb->level[part];
    }
    return true;
}

static bool read_bulletin(void *target, json_t *value, cc_error *err) {
    cc_snp_floor *row = target;
    return cc_setting_text(value, sizeof row->bulletin, row->bulletin, err);
}

static bool read_product(void *row, json_t *value, cc_error *err) {
    const char *name = NULL;
    return cc_setting_string(value, &name, err) &&
           cc_snp_product_parse(name, &((cc_snp_floor *)row)->product, err);
}

static bool read_cpuid(void *target, json_t *value, cc_error *err) {
    cc_snp_floor *row = target;
    const char *text = NULL;
    uint8_t id[3];
    if (!cc_setting_string(value, &text, err) ||
        !cc_hex_decode_exact(text, "family, model and stepping", sizeof id, id, err)) {
        return false;
    }
    cc_snp_cpuid cpuid = {id[0], id[1], id[2]};
    row->cpuid = cc_snp_cpuid_number(cpuid);
    return cc_snp_product_of(cpuid) == row->product ||
           CC_FAIL(err, CC_ERR_USAGE, "%s is not a %s", text, cc_snp_product_name(row->product));
}

static bool read_min(void *target, json_t *value, cc_error *err) {
    cc_snp_floor *row = target;
    return cc_snp_tcb_raise(&row->min, row->product, value, err);
}

static bool read_platform_bits(void *row, json_t *value, cc_error *err) {
    return cc_setting_bits(value, &((cc_snp_floor *)row)->platform_bits, err);
}

static bool read_mitigation_bits(void *row, json_t *value, cc_error *err) {
    return cc_setting_bits(value, &((cc_snp_floor *)row)->mitigation_bits, err);
}

static bool read_advisory(void *row, json_t *value, cc_error *err) {
    return cc_setting_bool(value, &((cc_snp_floor *)row)->advisory, err);
}

static bool read_row(void *target, json_t *value, cc_error *err) {
    static const cc_setting settings[] = {
        {"bulletin", read_bulletin, true},
        {"product", read_product, true},
        {"cpuid", read_cpuid, false},
        {"min", read_min, false},
        {"platform_bits", read_platform_bits, false},
        {"mitigation_bits", read_mitigation_bits, false},
        {"advisory", read_advisory, false},
        {0},
    };
    cc_snp_floors *floors = target;
    if (floors->count == CC_SNP_FLOORS_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "there may be %d rows", CC_SNP_FLOORS_MAX);
    }
    return cc_settings_read(&floors->rows[floors->count++], value, settings, err);
}

static bool read_rows(void *floors, json_t *value, cc_error *err) {
    return cc_setting_each(floors, value, read_row, err);
}

static bool read_as_of(void *floors, json_t *value, cc_error *err) {
    return cc_setting_time(value, &((cc_snp_floors *)floors)->as_of, err);
}

bool cc_snp_floors_read(json_t *object, cc_snp_floors *out, cc_error *err) {
    static const cc_setting settings[] = {
        {"as_of", read_as_of, true},
        {"rows", read_rows, true},
        {0},
    };
    cc_snp_floors floors = {0};
    if (!cc_settings_read(&floors, object, settings, err)) {
        return false;
    }
    *out = floors;
    return true;
}

bool cc_snp_floors_shipped(cc_snp_floors *out, cc_error *err) {
    static const char text[] = {
#include "snp_floors.inc"
    };
    CC_AUTO(json_t) *json = NULL;
    return cc_json_parse(cc_bytes_of_text(text), "the shipped TCB floors", &json, err) &&
           cc_snp_floors_read(json, out, err);
}
