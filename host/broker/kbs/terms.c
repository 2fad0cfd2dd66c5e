#include "host/broker/kbs/terms.h"

#include "common/text.h"
#include "host/broker/secrets/values.h"

#define LIST_MAX 256
#define REGISTER_SIZE 48
#define THUMBPRINT_LEN 43 /* SHA-256, in base64url. */

/* A masked chip id is all zeros, and names no chip. */
static bool check_hex_list(json_t *list, const char *what, bool are_chips, cc_error *err) {
    if (list != NULL && !cc_is_text_list(list, LIST_MAX)) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s lists 1 to %d values in hex", what, LIST_MAX);
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        CC_AUTO(cc_buffer) bytes = {0};
        if (!cc_hex_decode(cc_bytes_of_text(json_string_value(json_array_get(list, i))), what,
                           &bytes, err)) {
            return false;
        }
        if (are_chips ? cc_bytes_all_zero(cc_buffer_bytes(&bytes)) : bytes.len != REGISTER_SIZE) {
            return CC_FAIL(err, CC_ERR_USAGE, "each of %s must be %s", what,
                           are_chips ? "an id that is not masked" : "48 bytes");
        }
        if (json_array_set_new(list, i, cc_json_hex(cc_buffer_bytes(&bytes))) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return true;
}

static bool check_keys(const json_t *keys, cc_error *err) {
    bool valid = keys == NULL || cc_is_text_list(keys, LIST_MAX);
    for (size_t i = 0; valid && i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i);
        valid = json_string_length(key) == THUMBPRINT_LEN &&
                cc_is_word(json_string_value(key), CC_ALPHANUMERIC "-_", THUMBPRINT_LEN);
    }
    return valid ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "instanceKeys lists 1 to %d thumbprints, as `cc-attest key` prints them",
                   LIST_MAX);
}

bool cc_kbs_terms_check(json_t *terms, cc_error *err) {
    json_t *measurements = NULL;
    json_t *rtmrs[4] = {NULL};
    json_t *chips = NULL;
    json_t *keys = NULL;
    if (terms != NULL &&
        !cc_json_unpack(terms, "kbs", err, "{s?o, s?o, s?o, s?o, s?o, s?o, s?o !}", "measurements",
                        &measurements, "rtmr0", &rtmrs[0], "rtmr1", &rtmrs[1], "rtmr2", &rtmrs[2],
                        "rtmr3", &rtmrs[3], "chips", &chips, "instanceKeys", &keys)) {
        return false;
    }
    if (measurements == NULL || (chips == NULL && keys == NULL)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "a secret for the KBS needs a measurement. Anyone can boot that, so it also "
                       "needs an instance key or a chip");
    }
    for (size_t i = 0; i < CC_COUNT(rtmrs); i++) {
        if (!check_hex_list(rtmrs[i], "an RTMR's values", false, err)) {
            return false;
        }
    }
    return check_hex_list(measurements, "measurements", false, err) &&
           check_hex_list(chips, "chips", true, err) && check_keys(keys, err);
}

static bool judge_list(const json_t *terms, const char *key, const char *found, cc_error *err) {
    const json_t *list = json_object_get(terms, key);
    return list == NULL || cc_list_has(list, found) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "the secret's %s list does not have %s", key,
                   found ?: "this VM's");
}

bool cc_kbs_terms_judge(const json_t *terms, const json_t *claims, const char *thumbprint,
                        cc_error *err) {
    static const char *const registers[] = {"rtmr0", "rtmr1", "rtmr2", "rtmr3"};
    const char *measurement = cc_kbs_measurement(claims);
    const char *chip = cc_member_text(claims, "chip_id", cc_member_text(claims, "ppid", NULL));
    if (!judge_list(terms, "measurements", measurement, err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(registers); i++) {
        if (!judge_list(terms, registers[i], cc_member_text(claims, registers[i], NULL), err)) {
            return false;
        }
    }
    /* MRTD covers only the firmware. */
    if (json_object_get(claims, "rtmr1") != NULL &&
        (json_object_get(terms, "rtmr1") == NULL || json_object_get(terms, "rtmr2") == NULL)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "on TDX the secret must also list rtmr1 and rtmr2, which cover the kernel");
    }
    return judge_list(terms, "chips", chip, err) &&
           judge_list(terms, "instanceKeys", thumbprint, err);
}

const char *cc_kbs_measurement(const json_t *claims) {
    return cc_member_text(claims, "measurement", cc_member_text(claims, "mr_td", NULL));
}
