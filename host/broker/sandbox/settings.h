/* How the operator wants guests run: the options of cc-broker that concern them. */
#ifndef CC_BROKER_SANDBOX_SETTINGS_H
#define CC_BROKER_SANDBOX_SETTINGS_H

#include <cc/verify.h>
#include <getopt.h>

#define CC_WARM_MAX 16

/* The strings are borrowed, and may be NULL. */
typedef struct {
    const char *tee; /* For requests that name none, and the only one for all but the operator. */
    const char *via; /* For requests that name none. */
    uint32_t pool_size;
    uint32_t pool_max;
    const char *warm[CC_WARM_MAX];
    uint32_t evidence_age_s;
    uint32_t lease_s;
    uint32_t boot_timeout_s; /* For requests that name none; or 0. */
} cc_sandbox_settings;

enum {
    CC_SETTING_VIA = 512,
    CC_SETTING_POOL,
    CC_SETTING_POOL_MAX,
    CC_SETTING_WARM,
    CC_SETTING_EVIDENCE_AGE,
    CC_SETTING_LEASE,
};

/* clang-format off */
#define CC_SANDBOX_SETTINGS_OPTIONS                                                                \
    {"via", required_argument, NULL, CC_SETTING_VIA},                                              \
    {"pool", required_argument, NULL, CC_SETTING_POOL},                                            \
    {"pool-max", required_argument, NULL, CC_SETTING_POOL_MAX},                                    \
    {"warm", required_argument, NULL, CC_SETTING_WARM},                                            \
    {"evidence-age", required_argument, NULL, CC_SETTING_EVIDENCE_AGE},                            \
    {"lease", required_argument, NULL, CC_SETTING_LEASE}

#define CC_SANDBOX_SETTINGS_HELP                                                                   \
    "  --via COMMAND              run guests on another host, as in --via 'ssh host'\n"            \
    "  --pool N                   guests kept ready for each image and shape in use\n"             \
    "                             (default: $CC_POOL, or 2; embedded, 0)\n"                        \
    "  --pool-max N               and in all (default: 16)\n"                                      \
    "  --warm IMAGE[,CPUS,MIB]    keep guests of this kind ready from the start\n"                 \
    "  --evidence-age SECONDS     the most for any guest; renewed at half (default: 3600)\n"       \
    "  --lease SECONDS            how long guests outlive a broker that died (default: 300)\n"

#define CC_SANDBOX_SETTINGS_DEFAULT                                                                \
    {.pool_size = UINT32_MAX, .pool_max = 16, .evidence_age_s = 3600, .lease_s = 300}
/* clang-format on */

/* Applies one of those options. */
CC_MUST_USE bool cc_sandbox_settings_option(cc_sandbox_settings *settings, int option,
                                            const char *value, cc_error *err);

/* After the last option. */
CC_MUST_USE bool cc_sandbox_settings_finish(cc_sandbox_settings *settings, const char *tee,
                                            bool embedded, cc_error *err);

#endif
