#include "host/broker/kbs/kbs.h"

#include "host/broker/secrets/values.h"

#define REQUESTS_PER_MINUTE 120
#define COLLATERAL_FILES_MAX 16

bool cc_kbs_new(const cc_config *config, cc_kbs **out, cc_error *err) {
    CC_AUTO(cc_kbs) *kbs = calloc(1, sizeof *kbs);
    if (kbs == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    (void)pthread_mutex_init(&kbs->rates.lock, NULL);
    kbs->requests_per_minute = REQUESTS_PER_MINUTE;
    json_t *section = cc_config_section(config, "kbs");
    int enabled = 0;
    if (section != NULL &&
        !cc_json_unpack(section, "the section kbs of " CC_CONFIG_NAME, err,
                        "{s?b, s?I, s?s, s?o !}", "enabled", &enabled, "requests_per_minute",
                        &kbs->requests_per_minute, "simulated_root", &kbs->simulated_root,
                        "simulated_collateral", &kbs->collateral)) {
        return false;
    }
    if (kbs->requests_per_minute < 1 ||
        (kbs->collateral != NULL && !cc_is_text_list(kbs->collateral, COLLATERAL_FILES_MAX))) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "in the section kbs of " CC_CONFIG_NAME
                       ", requests_per_minute is at least 1, "
                       "and simulated_collateral lists 1 to %d files",
                       COLLATERAL_FILES_MAX);
    }
    kbs->enabled = enabled;
    *out = CC_MOVE(kbs);
    return true;
}

void cc_kbs_free(cc_kbs *kbs) {
    free(kbs);
}
