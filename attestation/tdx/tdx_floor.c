#include "attestation/tdx/tdx_floor.h"

#include "attestation/core/settings.h"

static bool read_since(void *floor, json_t *value, cc_error *err) {
    return cc_setting_time(value, &((cc_tdx_floor *)floor)->since, err);
}

static bool read_number(void *floor, json_t *value, cc_error *err) {
    return cc_setting_number(value, UINT32_MAX, &((cc_tdx_floor *)floor)->evaluation_number, err);
}

bool cc_tdx_floor_shipped(cc_tdx_floor *out, cc_error *err) {
    static const char text[] = {
#include "tdx_floors.inc"
    };
    static const cc_setting settings[] = {
        {"since", read_since, true},
        {"evaluation_number", read_number, true},
        {0},
    };
    CC_AUTO(json_t) *json = NULL;
    return cc_json_parse(cc_bytes_of_text(text), "the shipped TDX floor", &json, err) &&
           cc_settings_read(out, json, settings, err);
}
