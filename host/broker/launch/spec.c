#include "host/broker/launch/spec.h"

#include <stdio.h>
#include <string.h>

#include "attestation/release/release.h"
#include "common/text.h"
#include "host/broker/images/images.h"
#include "host/broker/secrets/grants.h"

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

bool cc_spec_read_number(const json_t *object, const char *key, uint32_t min, uint32_t max,
                         uint32_t *value, cc_error *err) {
    const json_t *json = json_object_get(object, key);
    if (json == NULL || json_is_null(json)) {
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
    spec->memory_mib = CC_SPEC_DEFAULT_MEMORY_MIB;
    return cc_json_unpack(json, "the VM's shape", err, "{s?s}", "vmm", &vmm) &&
           cc_vmm_parse(vmm, &spec->vmm, err) &&
           cc_spec_read_number(json, "cpus", 1, CC_RELEASE_MAX_VCPUS, &spec->cpus, err) &&
           cc_spec_read_number(json, "memoryMB", MEMORY_MIN_MIB, CC_VM_MEMORY_MAX_MIB,
                               &spec->memory_mib, err);
}

static bool check_metadata(json_t *metadata, cc_error *err) {
    bool fits = metadata == NULL ||
                (json_is_object(metadata) && json_object_size(metadata) <= CC_SPEC_METADATA_MAX);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (metadata, key, value) {
        fits = fits && strlen(key) <= CC_SPEC_TEXT_MAX && json_is_string(value) &&
               json_string_length(value) <= CC_SPEC_TEXT_MAX;
    }
    return fits || CC_FAIL(err, CC_ERR_USAGE,
                           "metadata must be an object of at most %d strings, with names and "
                           "values of at most %d bytes",
                           CC_SPEC_METADATA_MAX, CC_SPEC_TEXT_MAX);
}

static bool check_paths(const json_t *list, const char *key, cc_error *err) {
    if (!check_strings(list, key, err)) {
        return false;
    }
    bool fit = json_array_size(list) <= CC_SPEC_PATHS_MAX;
    for (size_t i = 0; fit && i < json_array_size(list); i++) {
        const char *path = json_string_value(json_array_get(list, i));
        fit = path[0] == '/' && strlen(path) <= CC_SPEC_TEXT_MAX;
    }
    return fit || CC_FAIL(err, CC_ERR_USAGE, "%s takes at most %d absolute paths of up to %d bytes",
                          key, CC_SPEC_PATHS_MAX, CC_SPEC_TEXT_MAX);
}

static bool check_own_keys(json_t *cc, cc_error *err) {
    static const char *const known[] = {
        "tee",         "accel",       "release",  "vmm",     "cpus",     "memoryMB",
        "diskMB",      "bootTimeout", "via",      "dump",    "fault",    "launcherCwd",
        "launcherEnv", "secrets",     "attached", "thread",  "readOnly", "hidden",
        "allow",       "idleTimeout", "pool",     "recover", "tools"};
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (cc, key, value) {
        size_t i = 0;
        while (i < CC_COUNT(known) && strcmp(known[i], key) != 0) {
            i++;
        }
        if (i == CC_COUNT(known)) {
            return CC_FAIL(err, CC_ERR_USAGE, "cc has no member \"%.40s\"", key);
        }
    }
    return true;
}

static bool read_guest_fields(json_t *cc, cc_spec *spec, cc_error *err) {
    const char *tee = NULL;
    const char *accel = "auto";
    const char *fault = "none";
    if (!cc_json_unpack(cc, "cc", err, "{s?s, s?s, s?s, s?s, s?s, s?o, s?s, s?s}", "tee", &tee,
                        "accel", &accel, "release", &spec->release, "via", &spec->via,
                        "launcherCwd", &spec->launcher_cwd, "launcherEnv",
                        &spec->launcher_environment, "dump", &spec->dump, "fault", &fault)) {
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
    spec->boot_timeout_s =
        cc_tee_is_simulated(spec->tee) ? SIMULATED_BOOT_TIMEOUT_S : HARDWARE_BOOT_TIMEOUT_S;
    return cc_accel_parse(accel, &spec->accel, err) && read_fault(fault, &spec->fault, err) &&
           cc_spec_read_shape(cc, spec, err) &&
           cc_spec_read_number(cc, "diskMB", 1, INT32_MAX, &spec->disk_mib, err) &&
           cc_spec_read_number(cc, "bootTimeout", 1, BOOT_TIMEOUT_MAX_S, &spec->boot_timeout_s,
                               err) &&
           check_strings(spec->launcher_environment, "launcherEnv", err);
}

static bool read_session_fields(json_t *cc, cc_spec *spec, cc_error *err) {
    int attached = 0;
    int recover = 0;
    if (!cc_json_unpack(cc, "cc", err, "{s?o, s?b, s?b, s?s, s?o, s?o, s?o}", "secrets",
                        &spec->secrets, "recover", &recover, "attached", &attached, "thread",
                        &spec->thread, "readOnly", &spec->read_only, "hidden", &spec->hidden,
                        "allow", &spec->allow)) {
        return false;
    }
    spec->tools = json_object_get(cc, "tools");
    spec->pool = json_object_get(cc, "pool");
    if (spec->pool != NULL && !json_is_boolean(spec->pool)) {
        return CC_FAIL(err, CC_ERR_USAGE, "pool must be true or false");
    }
    spec->attached = attached;
    spec->recover = recover;
    if (spec->thread != NULL && (strlen(spec->thread) > CC_SPEC_THREAD_MAX ||
                                 !cc_text_is_printable(cc_bytes_of_text(spec->thread)))) {
        return CC_FAIL(err, CC_ERR_USAGE, "thread must be at most %d bytes of printable ASCII",
                       CC_SPEC_THREAD_MAX);
    }
    return cc_spec_read_number(cc, "idleTimeout", 0, CC_SPEC_TIMEOUT_MAX_S, &spec->idle_timeout_s,
                               err) &&
           check_strings(spec->secrets, "secrets", err) &&
           check_paths(spec->read_only, "readOnly", err) &&
           check_paths(spec->hidden, "hidden", err);
}

static bool refuse_unsupported(const json_t *body, cc_error *err) {
    static const char *const unsupported[][2] = {
        {"volumeMounts", "copy the files in, or create from a snapshot"},
        {"iam", "use a minted secret, which the broker adds to requests"},
    };
    for (size_t i = 0; i < CC_COUNT(unsupported); i++) {
        const json_t *value = json_object_get(body, unsupported[i][0]);
        if (value != NULL && !(json_is_array(value) && json_array_size(value) == 0)) {
            return CC_FAIL(err, CC_ERR_USAGE, "%s is not supported: %s", unsupported[i][0],
                           unsupported[i][1]);
        }
    }
    return true;
}

static bool read_e2b_fields(json_t *body, cc_spec *spec, cc_error *err) {
    json_t *elsewhere = NULL;
    int auto_pause = 0;
    int auto_pause_memory = 1;
    int auto_resume = 0;
    int public_traffic = 0;
    int flag = 0; /* "secure": every sandbox is. */
    if (!cc_json_unpack(body, "the sandbox", err,
                        "{s?s, s?o, s?o, s?o, s?o, s?b, s?b, s?b, s?{s?b !}, s?b, s?o, s?o !}",
                        "templateID", &spec->image, "timeout", &elsewhere, "envVars",
                        &spec->variables, "metadata", &spec->metadata, "network", &spec->network,
                        "allow_internet_access", &flag, "autoPause", &auto_pause, "autoPauseMemory",
                        &auto_pause_memory, "autoResume", "enabled", &auto_resume, "secure", &flag,
                        "volumeMounts", &elsewhere, "cc", &elsewhere) ||
        (spec->network != NULL && !cc_json_unpack(spec->network, "network", err, "{s?b}",
                                                  "allowPublicTraffic", &public_traffic))) {
        return false;
    }
    spec->allow_internet = json_object_get(body, "allow_internet_access");
    spec->public_traffic = public_traffic;
    spec->auto_pause = auto_pause;
    spec->auto_pause_memory = auto_pause_memory;
    spec->auto_resume = auto_resume || spec->idle_timeout_s > 0;
    return cc_spec_read_number(body, "timeout", 1, CC_SPEC_TIMEOUT_MAX_S, &spec->timeout_s, err) &&
           check_metadata(spec->metadata, err) && check_variables(spec, err);
}

bool cc_spec_read(json_t *body, cc_spec *out, cc_error *err) {
    cc_spec spec = {.image = CC_IMAGE_DEFAULT, .timeout_s = CC_SPEC_DEFAULT_TIMEOUT_S};
    json_t *cc = json_object_get(body, "cc");
    if (!refuse_unsupported(body, err) || !check_own_keys(cc, err) ||
        !read_guest_fields(cc, &spec, err) || !read_session_fields(cc, &spec, err) ||
        !read_e2b_fields(body, &spec, err)) {
        return false;
    }
    *out = spec;
    return true;
}

bool cc_spec_strip(const cc_spec *spec, json_t **out, cc_error *err) {
    return cc_json_pack(
        out, err, "{s:s, s:{s:s, s:s, s:s*, s:s, s:i, s:i, s:o*, s:s*, s:s*, s:O*, s:s*, s:s}}",
        "templateID", spec->image, "cc", "tee", cc_tee_name(spec->tee), "accel",
        cc_accel_name(spec->accel), "release", spec->release, "vmm", cc_vmm_name(spec->vmm), "cpus",
        (int)spec->cpus, "memoryMB", (int)spec->memory_mib, "diskMB",
        spec->disk_mib == 0 ? NULL : json_integer(spec->disk_mib), "via", spec->via, "launcherCwd",
        spec->launcher_cwd, "launcherEnv", spec->launcher_environment, "dump", spec->dump, "fault",
        fault_names[spec->fault]);
}

char *cc_spec_shape(const cc_spec *spec, char out[CC_SHAPE_SIZE]) {
    (void)snprintf(out, CC_SHAPE_SIZE, "--vmm %s --cpus %u --memory %uM", cc_vmm_name(spec->vmm),
                   spec->cpus, spec->memory_mib);
    return out;
}
