#include "host/cli/placement.h"

#include <string.h>

#include "attestation/release/release.h"
#include "common/text.h"
#include "host/cli/client.h"
#include "host/doctor/doctor.h"

bool cc_set_number(json_t *object, const char *key, const char *text, const char *what,
                   uint64_t max, cc_error *err) {
    uint64_t number = 0;
    return cc_number_parse(text, what, 1, max, &number, err) &&
           (json_object_set_new(object, key, json_integer((json_int_t)number)) == 0 ||
            CC_FAIL_MEMORY(err));
}

bool cc_set_size(json_t *object, const char *key, const char *text, const char *what,
                 cc_error *err) {
    static const char *const units[] = {"", "M", "MB", "MiB", "G", "GB", "GiB"};
    size_t digits = strspn(text, "0123456789");
    for (size_t i = 0; digits > 0 && digits < 8 && i < CC_COUNT(units); i++) {
        if (strcasecmp(text + digits, units[i]) == 0) {
            json_int_t mib = strtoll(text, NULL, 10) * (units[i][0] == 'G' ? 1024 : 1);
            return json_object_set_new(object, key, json_integer(mib)) == 0 || CC_FAIL_MEMORY(err);
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "%s must be a size such as 512M or 2G, not '%.40s'", what,
                   text);
}

bool cc_placement_option(json_t *placement, int option, const char *value, cc_error *err) {
    cc_tee tee;
    cc_accel accel;
    cc_vmm vmm;
    switch (option) {
    case CC_OPTION_TEE:
        return cc_tee_parse(value, &tee, err) && cc_set_text(placement, "tee", value, "--tee", err);
    case CC_OPTION_ACCEL:
        return cc_accel_parse(value, &accel, err) &&
               cc_set_text(placement, "accel", value, "--accel", err);
    case CC_OPTION_VMM:
        return cc_vmm_parse(value, &vmm, err) && cc_set_text(placement, "vmm", value, "--vmm", err);
    case CC_OPTION_VIA:
        return cc_set_text(placement, "via", value, "--via", err);
    case CC_OPTION_RELEASE:
        return cc_set_text(placement, "release", value, "--release", err);
    case CC_OPTION_CPUS:
        return cc_set_number(placement, "cpus", value, "--cpus", CC_RELEASE_MAX_VCPUS, err);
    case CC_OPTION_MEMORY:
        return cc_set_size(placement, "memoryMB", value, "--memory", err);
    case CC_OPTION_BOOT_TIMEOUT:
        return cc_set_number(placement, "bootTimeout", value, "--boot-timeout", 3600, err);
    default:
        return false;
    }
}

bool cc_placement_parse(int argc, char **argv, json_t **placement, bool *as_json, cc_error *err) {
    static const struct option known[] = {
        CC_PLACEMENT_OPTIONS, {"json", no_argument, NULL, CC_OPTION_OWN}, {0}};
    CC_AUTO(json_t) *parsed = json_object();
    for (int option; (option = cc_next_option(argc, argv, ":", known, err)) != -1;) {
        if (option == CC_OPTION_OWN) {
            *as_json = true;
        } else if (!cc_placement_option(parsed, option, optarg, err)) {
            return false;
        }
    }
    *placement = CC_MOVE(parsed);
    return true;
}

bool cc_placement_defaults(json_t *placement, cc_error *err) {
    static const struct {
        const char *variable;
        const char *key;
        int option;
    } defaults[] = {{"CC_TEE", "tee", CC_OPTION_TEE},
                    {"CC_ACCEL", "accel", CC_OPTION_ACCEL},
                    {"CC_BOOT_TIMEOUT", "bootTimeout", CC_OPTION_BOOT_TIMEOUT}};
    for (size_t i = 0; i < CC_COUNT(defaults); i++) {
        const char *value = getenv(defaults[i].variable);
        if (value != NULL && value[0] != '\0' &&
            json_object_get(placement, defaults[i].key) == NULL &&
            !cc_placement_option(placement, defaults[i].option, value, err)) {
            return CC_FAIL_CONTEXT(err, "%s", defaults[i].variable);
        }
    }
    return true;
}

static bool detect_tee(json_t *placement, cc_error *err) {
    cc_tee tee;
    if (!cc_doctor_detect(&tee, err)) {
        return CC_FAIL(err, err->code,
                       "%s. `cc-sandbox doctor` lists all that is missing. To simulate a TEE, "
                       "which hides nothing from this host, add --tee sim",
                       err->message);
    }
    return cc_set_text(placement, "tee", cc_tee_name(tee), "--tee", err);
}

/* The user's environment may hold tokens, and a launcher needs none of them. */
static bool launcher_needs(const char *variable) {
    static const char *const prefixes[] = {
        "PATH=", "HOME=",    "USER=", "TMPDIR=",       "LD_LIBRARY_PATH=", "CC_",
        "XDG_",  "LIBVIRT_", "DBUS_", "ASAN_OPTIONS=", "UBSAN_OPTIONS="};
    for (size_t i = 0; i < CC_COUNT(prefixes); i++) {
        if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* A broker that is a team's, or was started with --tee, knows where its guests run. */
static bool ask_broker(json_t *placement, bool *knows, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *reply = NULL;
    if (!cc_client_new(&client, err)) {
        return false;
    }
    bool remote = cc_client_is_remote(client);
    if (!remote && !cc_placement_defaults(placement, err)) { /* They describe this machine. */
        return false;
    }
    if (!cc_client_call(client, "GET", "/placement", NULL, NULL, &reply, err)) {
        return !remote && err->code == CC_ERR_UNAVAILABLE;
    }
    const char *tee = cc_json_text(reply, "tee");
    *knows = remote || tee[0] != '\0';
    return !*knows || json_object_get(placement, "tee") != NULL ||
           (tee[0] != '\0' ? cc_placement_option(placement, CC_OPTION_TEE, tee, err)
                           : CC_FAIL(err, CC_ERR_USAGE, "the broker was started without --tee"));
}

bool cc_placement_finish(json_t *placement, cc_error *err) {
    /* Before the defaults: a CC_TEE=sim that was meant for this machine must not give secrets to
     * another. */
    bool via = json_object_get(placement, "via") != NULL;
    if (via && json_object_get(placement, "tee") == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "with --via, name the TEE that the host must prove: --tee snp or --tee tdx");
    }
    bool left_to_broker = false;
    if (!ask_broker(placement, &left_to_broker, err)) {
        return false;
    }
    if (left_to_broker && !via) {
        return true;
    }
    if (json_object_get(placement, "tee") == NULL && !detect_tee(placement, err)) {
        return false;
    }
    /* The broker may have been started long ago, from another shell. A --via command is the
     * user's own, and gets all that it would get here. */
    json_t *environment = json_array();
    for (char **variable = environ; *variable != NULL; variable++) {
        if (via || launcher_needs(*variable)) {
            (void)json_array_append_new(environment, json_string(*variable)); /* If UTF-8. */
        }
    }
    CC_AUTO_FREE char *cwd = via ? getcwd(NULL, 0) : NULL;
    return (json_object_set_new(placement, "launcherEnv", environment) == 0 ||
            CC_FAIL_MEMORY(err)) &&
           (cwd == NULL || cc_set_text(placement, "launcherCwd", cwd, "this folder's name", err));
}
