/* The options that say where and how a VM runs, which run, selftest, bench and doctor share.
 * They are gathered in the JSON object that the API calls "cc". */
#ifndef CC_HOST_CLI_PLACEMENT_H
#define CC_HOST_CLI_PLACEMENT_H

#include "host/cli/cli.h"

enum {
    CC_OPTION_TEE = 256,
    CC_OPTION_ACCEL,
    CC_OPTION_VMM,
    CC_OPTION_VIA,
    CC_OPTION_RELEASE,
    CC_OPTION_CPUS,
    CC_OPTION_MEMORY,
    CC_OPTION_BOOT_TIMEOUT,
    CC_OPTION_OWN, /* The first value free for a subcommand's own long options. */
};

/* clang-format off */
#define CC_SHAPE_OPTIONS                                                                           \
    {"vmm", required_argument, NULL, CC_OPTION_VMM},                                               \
    {"cpus", required_argument, NULL, CC_OPTION_CPUS},                                             \
    {"memory", required_argument, NULL, CC_OPTION_MEMORY}
#define CC_PLACEMENT_OPTIONS                                                                       \
    CC_SHAPE_OPTIONS,                                                                              \
    {"tee", required_argument, NULL, CC_OPTION_TEE},                                               \
    {"accel", required_argument, NULL, CC_OPTION_ACCEL},                                           \
    {"via", required_argument, NULL, CC_OPTION_VIA},                                               \
    {"release", required_argument, NULL, CC_OPTION_RELEASE},                                       \
    {"boot-timeout", required_argument, NULL, CC_OPTION_BOOT_TIMEOUT}
/* clang-format on */

#define CC_PLACEMENT_HELP                                                                          \
    "  --tee snp|tdx|sim|sim-tdx  default: $CC_TEE, or this host's; sim hides nothing from it\n"   \
    "  --accel kvm|tcg            default: $CC_ACCEL, or KVM where it can be used\n"               \
    "  --vmm qemu|libvirt         default: qemu\n"                                                 \
    "  --via COMMAND              launch on another host, as in --via 'ssh host'\n"                \
    "  --release NAME             the guest to boot (see `cc-sandbox release ls`)\n"               \
    "  --cpus N, --memory SIZE    default: 1 and 512M\n"                                           \
    "  --boot-timeout SECONDS     default: $CC_BOOT_TIMEOUT, or 30 simulated and 120 not\n"

/* Applies one of those options. For any other, it fails and leaves `err` as it is. */
CC_MUST_USE bool cc_placement_option(json_t *placement, int option, const char *value,
                                     cc_error *err);

/* Reads a command line of those options and --json alone. Other words are left from optind on. */
CC_MUST_USE bool cc_placement_parse(int argc, char **argv, json_t **placement, bool *as_json,
                                    cc_error *err);

/* Fills what the options left open from CC_TEE, CC_ACCEL and CC_BOOT_TIMEOUT. */
CC_MUST_USE bool cc_placement_defaults(json_t *placement, cc_error *err);

/* The defaults; then the TEE of a running broker that was given one. For any other broker: this
 * host's TEE if none was named, never a simulated one, and the launcher's folder and environment.
 */
CC_MUST_USE bool cc_placement_finish(json_t *placement, cc_error *err);

/* Sets a member to a number that a user typed as `what`. */
CC_MUST_USE bool cc_set_number(json_t *object, const char *key, const char *text, const char *what,
                               uint64_t max, cc_error *err);

/* The same for a size, in MiB. */
CC_MUST_USE bool cc_set_size(json_t *object, const char *key, const char *text, const char *what,
                             cc_error *err);

#endif
