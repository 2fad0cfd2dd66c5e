#include "attestation/release/manifest.h"

#include <stdio.h>
#include <string.h>

#include "common/json_key.h"
#include "common/text.h"

#define MANIFEST_VERSION 1
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._+-"

static const char *const role_names[CC_RELEASE_ROLE_COUNT] = {
    [CC_RELEASE_KERNEL] = "kernel",
    [CC_RELEASE_KERNEL_SIM] = "kernel-sim",
    [CC_RELEASE_INITRAMFS] = "initramfs",
    [CC_RELEASE_TOOLS] = "tools",
    [CC_RELEASE_FIRMWARE + CC_TEE_SNP] = "firmware-snp",
    [CC_RELEASE_FIRMWARE + CC_TEE_TDX] = "firmware-tdx",
    [CC_RELEASE_FIRMWARE + CC_TEE_SIM] = "firmware-sim-snp",
    [CC_RELEASE_FIRMWARE + CC_TEE_SIM_TDX] = "firmware-sim-tdx",
};

const char *cc_release_role_name(cc_release_role role) {
    return role_names[role];
}

size_t cc_release_role_max_size(cc_release_role role) {
    return role >= CC_RELEASE_FIRMWARE ? CC_MEASURE_MAX_FIRMWARE : CC_MEASURE_MAX_FILE;
}

bool cc_release_role_is_optional(cc_release_role role) {
    return role == CC_RELEASE_TOOLS || role == cc_release_firmware_role(CC_TEE_SNP) ||
           role == cc_release_firmware_role(CC_TEE_TDX);
}

cc_release_role cc_release_firmware_role(cc_tee tee) {
    return (cc_release_role)(CC_RELEASE_FIRMWARE + tee);
}

cc_release_role cc_release_kernel_role(cc_tee tee) {
    return cc_tee_is_simulated(tee) ? CC_RELEASE_KERNEL_SIM : CC_RELEASE_KERNEL;
}

void cc_manifest_free(cc_manifest *manifest) {
    if (manifest != NULL) {
        json_decref(manifest->sources);
        free(manifest);
    }
}

bool cc_manifest_has_tee(const cc_manifest *manifest, cc_tee tee) {
    return manifest->files[cc_release_firmware_role(tee)].size > 0;
}

bool cc_manifest_set_name(cc_manifest *manifest, const char *name, cc_error *err) {
    size_t len = strlen(name);
    if (len == 0 || len > CC_RELEASE_MAX_NAME || strspn(name, NAME_CHARACTERS) != len) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "a release's name has 1 to %d letters, digits and characters of ._+-",
                       CC_RELEASE_MAX_NAME);
    }
    memcpy(manifest->name, name, len + 1);
    return true;
}

bool cc_manifest_set_cmdline(cc_manifest *manifest, const char *cmdline, cc_error *err) {
    if (!cc_measure_check_cmdline(cmdline, err)) {
        return false;
    }
    memcpy(manifest->cmdline, cmdline, strlen(cmdline) + 1);
    return true;
}

uint32_t cc_manifest_match(const cc_manifest *manifest, cc_tee tee, const cc_registers *found) {
    for (uint32_t i = 0; cc_manifest_has_tee(manifest, tee) && i < CC_RELEASE_MAX_VCPUS; i++) {
        if (memcmp(&manifest->registers[tee][i], found, sizeof *found) == 0) {
            return i + 1;
        }
    }
    return 0;
}

/* ---- Parsing ---- */

static bool check_key_count(json_t *object, const char *what, size_t known, cc_error *err) {
    return (json_is_object(object) && json_object_size(object) == known) ||
           CC_FAIL(err, CC_ERR_MALFORMED, "\"%s\" has an unexpected entry", what);
}

static bool check_sources(json_t *sources, cc_error *err) {
    const char *name = NULL;
    json_t *version = NULL;
    bool valid = json_is_object(sources);
    json_object_foreach (sources, name, version) {
        valid = valid && json_is_string(version);
    }
    return valid || CC_FAIL(err, CC_ERR_MALFORMED, "\"sources\" is not an object of strings");
}

static bool parse_file(json_t *json, cc_release_role role, cc_manifest_file *out, cc_error *err) {
    const char *name = role_names[role];
    const char *sha256 = NULL;
    json_int_t size = 0;
    if (!cc_json_unpack(json, name, err, "{s:s, s:I !}", "sha256", &sha256, "size", &size) ||
        !cc_hex_decode_exact(sha256, name, sizeof out->sha256, out->sha256, err)) {
        return false;
    }
    if (size < 1 || (uint64_t)size > cc_release_role_max_size(role)) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the size of %s is not from 1 to %zu", name,
                       cc_release_role_max_size(role));
    }
    out->size = (uint64_t)size;
    return true;
}

static bool parse_files(json_t *files, cc_manifest *manifest, cc_error *err) {
    size_t known = 0;
    for (cc_release_role role = 0; role < CC_RELEASE_ROLE_COUNT; role++) {
        json_t *file = json_object_get(files, role_names[role]);
        if (file == NULL && cc_release_role_is_optional(role)) {
            continue;
        }
        if (file == NULL) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "\"files\" lacks %s", role_names[role]);
        }
        if (!parse_file(file, role, &manifest->files[role], err)) {
            return false;
        }
        known++;
    }
    return check_key_count(files, "files", known, err);
}

static bool parse_snp(json_t *json, cc_registers *series, cc_error *err) {
    for (unsigned i = 0; i < CC_RELEASE_MAX_VCPUS; i++) {
        cc_json_key key = cc_json_key_of(i + 1);
        const char *hex = NULL;
        if (!cc_json_unpack(json, "digests", err, "{s:s}", key.text, &hex) ||
            !cc_hex_decode_exact(hex, "digest", CC_REGISTER_SIZE, series[i].measurement, err)) {
            return false;
        }
    }
    return check_key_count(json, "digests", CC_RELEASE_MAX_VCPUS, err);
}

static bool parse_tdx(json_t *json, cc_registers *series, cc_error *err) {
    const char *mrtd = NULL;
    const char *rtmr1 = NULL;
    const char *rtmr2 = NULL;
    if (!cc_json_unpack(json, "registers", err, "{s:s, s:s, s:s !}", "mrtd", &mrtd, "rtmr1", &rtmr1,
                        "rtmr2", &rtmr2) ||
        !cc_hex_decode_exact(mrtd, "mrtd", CC_REGISTER_SIZE, series->measurement, err) ||
        !cc_hex_decode_exact(rtmr1, "rtmr1", CC_REGISTER_SIZE, series->rtmr1, err) ||
        !cc_hex_decode_exact(rtmr2, "rtmr2", CC_REGISTER_SIZE, series->rtmr2, err)) {
        return false;
    }
    for (size_t i = 1; i < CC_RELEASE_MAX_VCPUS; i++) {
        series[i] = series[0];
    }
    return true;
}

static bool parse_measurements(json_t *measurements, cc_manifest *manifest, cc_error *err) {
    size_t known = 0;
    for (cc_tee tee = 0; tee < CC_TEE_COUNT; tee++) {
        if (!cc_manifest_has_tee(manifest, tee)) {
            continue;
        }
        json_t *json = json_object_get(measurements, cc_tee_name(tee));
        if (json == NULL) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "\"measurements\" lacks %s", cc_tee_name(tee));
        }
        if (!(cc_tee_is_tdx(tee) ? parse_tdx : parse_snp)(json, manifest->registers[tee], err)) {
            return CC_FAIL_CONTEXT(err, "measurements of %s", cc_tee_name(tee));
        }
        known++;
    }
    return check_key_count(measurements, "measurements", known, err);
}

bool cc_manifest_parse(cc_bytes text, cc_manifest **out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    if (!cc_json_parse(text, "manifest", &json, err)) {
        return false;
    }
    if (json_integer_value(json_object_get(json, "version")) != MANIFEST_VERSION) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "not a release manifest of version %d, the only one that this program reads",
                       MANIFEST_VERSION);
    }
    CC_AUTO(cc_manifest) *manifest = calloc(1, sizeof *manifest);
    if (manifest == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    int version = 0;
    const char *name = NULL;
    const char *cmdline = NULL;
    json_t *files = NULL;
    json_t *measurements = NULL;
    if (!cc_json_unpack(json, "manifest", err, "{s:i, s:s, s:O, s:s, s:o, s:o !}", "version",
                        &version, "name", &name, "sources", &manifest->sources, "cmdline", &cmdline,
                        "files", &files, "measurements", &measurements) ||
        !cc_manifest_set_name(manifest, name, err) || !check_sources(manifest->sources, err) ||
        !cc_manifest_set_cmdline(manifest, cmdline, err) || !parse_files(files, manifest, err) ||
        !parse_measurements(measurements, manifest, err)) {
        return false;
    }
    *out = CC_MOVE(manifest);
    return true;
}

/* ---- Formatting. jansson keeps the order of keys, and passes a NULL on as a failure. ---- */

static json_t *files_json(const cc_manifest *manifest) {
    CC_AUTO(json_t) *files = json_object();
    for (cc_release_role role = 0; role < CC_RELEASE_ROLE_COUNT; role++) {
        const cc_manifest_file *file = &manifest->files[role];
        if (file->size > 0 && json_object_set_new(files, role_names[role],
                                                  json_pack("{s:o, s:I}", "sha256",
                                                            cc_json_hex(CC_BYTES_OF(file->sha256)),
                                                            "size", (json_int_t)file->size)) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(files);
}

static json_t *snp_json(const cc_registers *series) {
    CC_AUTO(json_t) *digests = json_object();
    for (unsigned i = 0; i < CC_RELEASE_MAX_VCPUS; i++) {
        cc_json_key key = cc_json_key_of(i + 1);
        json_t *digest = cc_json_hex(CC_BYTES_OF(series[i].measurement));
        if (json_object_set_new(digests, key.text, digest) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(digests);
}

static json_t *tdx_json(const cc_registers *registers) {
    return json_pack("{s:o, s:o, s:o}", "mrtd", cc_json_hex(CC_BYTES_OF(registers->measurement)),
                     "rtmr1", cc_json_hex(CC_BYTES_OF(registers->rtmr1)), "rtmr2",
                     cc_json_hex(CC_BYTES_OF(registers->rtmr2)));
}

static json_t *measurements_json(const cc_manifest *manifest) {
    CC_AUTO(json_t) *measurements = json_object();
    for (cc_tee tee = 0; tee < CC_TEE_COUNT; tee++) {
        const cc_registers *series = manifest->registers[tee];
        if (cc_manifest_has_tee(manifest, tee) &&
            json_object_set_new(measurements, cc_tee_name(tee),
                                cc_tee_is_tdx(tee) ? tdx_json(series) : snp_json(series)) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(measurements);
}

bool cc_manifest_format(const cc_manifest *manifest, cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    return cc_json_pack(&json, err, "{s:i, s:s, s:O, s:s, s:o, s:o}", "version", MANIFEST_VERSION,
                        "name", manifest->name, "sources", manifest->sources, "cmdline",
                        manifest->cmdline, "files", files_json(manifest), "measurements",
                        measurements_json(manifest)) &&
           cc_json_dump(json, JSON_INDENT(2), out, err) && cc_buffer_printf(out, err, "\n");
}
