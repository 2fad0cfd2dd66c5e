#include "host/broker/sandbox/settings.h"

#include "common/text.h"
#include "host/link/lease.h"

#define DEFAULT_POOL_SIZE 2
#define BOOT_TIMEOUT_MAX_S 3600
#define POOL_MAX 4096
#define EVIDENCE_AGE_MIN_S 4
#define EVIDENCE_AGE_MAX_S (7 * 24 * 3600)

static bool read_number(const char *text, const char *name, uint32_t min, uint32_t max,
                        uint32_t *out, cc_error *err) {
    uint64_t value = 0;
    if (!cc_number_parse(text, name, min, max, &value, err)) {
        return false;
    }
    *out = (uint32_t)value;
    return true;
}

static bool add_warm(cc_sandbox_settings *settings, const char *value, cc_error *err) {
    for (size_t i = 0; i < CC_WARM_MAX; i++) {
        if (settings->warm[i] == NULL) {
            settings->warm[i] = value;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "give --warm at most %d times", CC_WARM_MAX);
}

bool cc_sandbox_settings_option(cc_sandbox_settings *settings, int option, const char *value,
                                cc_error *err) {
    switch (option) {
    case CC_SETTING_VIA:
        settings->via = value;
        return true;
    case CC_SETTING_POOL:
        return read_number(value, "--pool", 0, POOL_MAX, &settings->pool_size, err);
    case CC_SETTING_POOL_MAX:
        return read_number(value, "--pool-max", 0, POOL_MAX, &settings->pool_max, err);
    case CC_SETTING_WARM:
        return add_warm(settings, value, err);
    case CC_SETTING_EVIDENCE_AGE:
        return read_number(value, "--evidence-age", EVIDENCE_AGE_MIN_S, EVIDENCE_AGE_MAX_S,
                           &settings->evidence_age_s, err);
    default:
        return read_number(value, "--lease", 0, CC_LEASE_MAX_S, &settings->lease_s, err);
    }
}

bool cc_sandbox_settings_finish(cc_sandbox_settings *settings, const char *tee, bool embedded,
                                cc_error *err) {
    settings->tee = tee;
    if (tee == NULL && (settings->via != NULL || settings->warm[0] != NULL)) {
        return CC_FAIL(err, CC_ERR_USAGE, "--via and --warm need --tee");
    }
    const char *patience = getenv("CC_BOOT_TIMEOUT");
    if (patience != NULL && patience[0] != '\0' &&
        !read_number(patience, "CC_BOOT_TIMEOUT", 1, BOOT_TIMEOUT_MAX_S, &settings->boot_timeout_s,
                     err)) {
        return false;
    }
    if (settings->pool_size != UINT32_MAX) {
        return true;
    }
    settings->pool_size = embedded ? 0 : DEFAULT_POOL_SIZE;
    const char *size = getenv("CC_POOL");
    return size == NULL || size[0] == '\0' ||
           read_number(size, "CC_POOL", 0, POOL_MAX, &settings->pool_size, err);
}
