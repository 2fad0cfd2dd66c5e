#include "host/broker/launch/spec.h"

#include <stdio.h>
#include <string.h>

#include "attestation/release/release.h"
#include "host/broker/state/secrets.h"

#define DEFAULT_IMAGE "busybox"
#define DEFAULT_TIMEOUT_S 300
#define DEFAULT_MEMORY_MIB 512
#define MEMORY_MIN_MIB 128
#define BOOT_TIMEOUT_MAX_S 3600
#define SIMULATED_BOOT_TIMEOUT_S 30
#define HARDWARE_BOOT_TIMEOUT_S 120

static const char *const fault_names[CC_FAULT_COUNT] = {
    [CC_FAULT_NONE] = "none",
    [CC_FAULT_INITRAMFS] = "initramfs",
    [CC_FAULT_CMDLINE] = "cmdline",
    [CC_FAULT_DEBUG] = "debug",
    [CC_FAULT_VMPL] = "vmpl",
    [CC_FAULT_OLD_TCB] = "old-tcb",
    [CC_FAULT_REVOKED] = "revoked",
    [CC_FAULT_OTHER_BROKER] = "other-broker",
    [CC_FAULT_REPLAY] = "replay",
    [CC_FAULT_OTHER_CONNECTION] = "other-connection",
    [CC_FAULT_LAUNCH_REUSED] = "launch-reused",
};

static bool read_fault(const char *name, cc_fault *out, cc_error *err) {
    for (size_t i = 0; i < CC_COUNT(fault_names); i++) {
        if (strcmp(name, fault_names[i]) == 0) {
            *out = (cc_fault)i;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "there is no fault \"%.40s\"", name);
}

/* Leaves *value alone if the key is absent. */
static bool read_number(const json_t *object, const char *key, uint32_t min, uint32_t max,
                        uint32_t *value, cc_error *err) {
    const json_t *json = json_object_get(object, key);
    if (json == NULL) {
        return true;
    }
    if (!json_is_integer(json) || json_integer_value(json) < min ||
        json_integer_value(json) > max) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s must be a whole number from %u to %u", key, min, max);
    }
    *value = (uint32_t)json_integer_value(json);
    return true;
}

static bool check_strings(const json_t *list, const char *key, cc_error *err) {
    bool strings = list == NULL || json_is_array(list);
    for (size_t i = 0; strings && i < json_array_size(list); i++) {
        strings = json_is_string(json_array_get(list, i));
    }
    return strings || CC_FAIL(err, CC_ERR_USAGE, "%s must be a list of strings", key);
}

static bool check_variables(const cc_spec *spec, cc_error *err) {
    if (spec->variables != NULL && !json_is_object(spec->variables)) {
        return CC_FAIL(err, CC_ERR_USAGE, "envVars must be an object");
    }
    if (json_object_size(spec->variables) + json_array_size(spec->secrets) >
        CC_SPEC_VARIABLES_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a sandbox has at most %d variables and secrets",
                       CC_SPEC_VARIABLES_MAX);
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (spec->variables, name, value) {
        if (!cc_variable_name_check(name, err)) {
            return CC_FAIL_CONTEXT(err, "an environment variable");
        }
        if (!json_is_string(value) || json_string_length(value) > CC_SECRET_VALUE_MAX) {
            return CC_FAIL(err, CC_ERR_USAGE, "the variable %s must be text of at most %zu bytes",
                           name, CC_SECRET_VALUE_MAX);
        }
    }
    for (size_t i = 0; i < json_array_size(spec->secrets); i++) {
        name = json_string_value(json_array_get(spec->secrets, i));
        if (json_object_get(spec->variables, name) != NULL) {
            return CC_FAIL(err, CC_ERR_USAGE, "%s is both a variable and a secret: drop one", name);
        }
    }
    return true;
}

bool cc_spec_read_shape(json_t *json, cc_spec *spec, cc_error *err) {
    const char *vmm = "qemu";
    spec->cpus = 1;
    spec->memory_mib = DEFAULT_MEMORY_MIB;
    return cc_json_unpack(json, "the VM's shape", err, "{s?s}", "vmm", &vmm) &&
           cc_vmm_parse(vmm, &spec->vmm, err) &&
           read_number(json, "cpus", 1, CC_RELEASE_MAX_VCPUS, &spec->cpus, err) &&
           read_number(json, "memoryMB", MEMORY_MIN_MIB, CC_VM_MEMORY_MAX_MIB, &spec->memory_mib,
                       err);
}

static bool read_own_fields(json_t *cc, const char *tee, cc_spec *spec, cc_error *err) {
    const char *accel = "auto";
    const char *fault = "none";
    int attached = 0;
    json_t *read_later = NULL;
    if (!cc_json_unpack(cc, "cc", err,
                        "{s?s, s?s, s?s, s?o, s?b, s?s, s?s, s?o, s?s, s?s, s?o, s?o, s?o, s?o !}",
                        "tee", &tee, "accel", &accel, "release", &spec->release, "secrets",
                        &spec->secrets, "attached", &attached, "via", &spec->via, "launcherCwd",
                        &spec->launcher_cwd, "launcherEnv", &spec->launcher_environment, "dump",
                        &spec->dump, "fault", &fault, "vmm", &read_later, "cpus", &read_later,
                        "memoryMB", &read_later, "bootTimeout", &read_later)) {
        return false;
    }
    if (tee == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "no TEE was chosen: give cc.tee, or cc-broker --tee");
    }
    if (spec->dump != NULL && spec->via != NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "a dump is made only of a guest on this machine");
    }
    if (!cc_tee_parse(tee, &spec->tee, err)) {
        return false;
    }
    spec->attached = attached;
    spec->boot_timeout_s =
        cc_tee_is_simulated(spec->tee) ? SIMULATED_BOOT_TIMEOUT_S : HARDWARE_BOOT_TIMEOUT_S;
    return cc_accel_parse(accel, &spec->accel, err) && read_fault(fault, &spec->fault, err) &&
           cc_spec_read_shape(cc, spec, err) &&
           read_number(cc, "bootTimeout", 1, BOOT_TIMEOUT_MAX_S, &spec->boot_timeout_s, err) &&
           check_strings(spec->secrets, "secrets", err) &&
           check_strings(spec->launcher_environment, "launcherEnv", err);
}

bool cc_spec_read(json_t *body, const char *default_tee, cc_spec *out, cc_error *err) {
    cc_spec spec = {.image = DEFAULT_IMAGE, .timeout_s = DEFAULT_TIMEOUT_S};
    CC_AUTO(json_t) *empty = json_object();
    json_t *cc = empty;
    json_t *read_later = NULL;
    if (!cc_json_unpack(body, "the sandbox", err, "{s?s, s?o, s?o, s?o !}", "templateID",
                        &spec.image, "timeout", &read_later, "envVars", &spec.variables, "cc",
                        &cc) ||
        !read_number(body, "timeout", 1, CC_SPEC_TIMEOUT_MAX_S, &spec.timeout_s, err) ||
        !read_own_fields(cc, default_tee, &spec, err) || !check_variables(&spec, err)) {
        return false;
    }
    *out = spec;
    return true;
}

char *cc_spec_shape(const cc_spec *spec, char out[CC_SHAPE_SIZE]) {
    (void)snprintf(out, CC_SHAPE_SIZE, "--vmm %s --cpus %u --memory %uM", cc_vmm_name(spec->vmm),
                   spec->cpus, spec->memory_mib);
    return out;
}
