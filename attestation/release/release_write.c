#include <stdio.h>
#include <string.h>

#include "attestation/measure/stand_in.h"
#include "attestation/release/folder.h"
#include "attestation/release/release.h"
#include "common/openssl.h"
#include "common/text.h"

#define FILE_MODE 0644
#define NAME_DIGEST_BYTES 8

static bool add_source(json_t *sources, char *line, cc_error *err) {
    char *version = NULL;
    const char *name = strtok_r(line, " \t", &version);
    if (name == NULL) {
        return true;
    }
    version += strspn(version, " \t");
    if (*version == '\0' || json_object_get(sources, name) != NULL ||
        json_object_set_new(sources, name, json_string(version)) != 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "source '%.60s': expected one line of \"NAME VERSION\" for it, in UTF-8",
                       name);
    }
    return true;
}

static bool set_sources(cc_manifest *manifest, cc_bytes lines, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_buffer_append(&text, cc_text_skip_bom(lines), err) ||
        !cc_buffer_printf(&text, err, "\n")) {
        return false;
    }
    if (strlen(cc_buffer_text(&text)) != text.len) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the list of sources is not UTF-8 text");
    }
    manifest->sources = json_object();
    if (manifest->sources == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    for (char *rest = (char *)text.data; rest != NULL;) {
        if (!add_source(manifest->sources, strsep(&rest, "\r\n"), err)) {
            return false;
        }
    }
    return true;
}

static bool write_file(const char *folder, const char *name, cc_bytes contents, cc_error *err) {
    cc_path path;
    return cc_path_format(&path, err, "%s/%s", folder, name) &&
           cc_file_replace(path.text, contents, FILE_MODE, err);
}

static bool write_stand_in(const char *folder, cc_tee tee, cc_error *err) {
    CC_AUTO(cc_buffer) firmware = {0};
    return cc_stand_in_firmware(tee, &firmware, err) &&
           write_file(folder, cc_release_role_name(cc_release_firmware_role(tee)),
                      cc_buffer_bytes(&firmware), err);
}

static bool list_files(const char *folder, cc_release_role first, cc_release_role end,
                       cc_manifest *manifest, cc_error *err) {
    for (cc_release_role role = first; role < end; role++) {
        CC_AUTO(cc_buffer) contents = {0};
        if (!cc_release_folder_read(folder, role, &contents, &manifest->files[role], err) &&
            !(err->code == CC_ERR_NOT_FOUND && cc_release_role_is_optional(role))) {
            return false;
        }
    }
    return true;
}

/* The version of this program, and a digest of everything that is measured. */
static bool derive_name(cc_manifest *manifest, cc_error *err) {
    CC_AUTO(cc_buffer) contents = {0};
    for (cc_release_role role = 0; role < CC_RELEASE_ROLE_COUNT; role++) {
        if (!cc_buffer_append(&contents, CC_BYTES_OF(manifest->files[role].sha256), err)) {
            return false;
        }
    }
    uint8_t digest[CC_RELEASE_DIGEST_SIZE];
    if (!cc_buffer_append(&contents, cc_bytes_of_text(manifest->cmdline), err) ||
        !cc_digest(EVP_sha256(), cc_buffer_bytes(&contents), digest, err)) {
        return false;
    }
    char hex[CC_HEX_SIZE(NAME_DIGEST_BYTES)];
    (void)snprintf(manifest->name, sizeof manifest->name, CC_VERSION "-%s",
                   cc_hex_encode((cc_bytes){digest, NAME_DIGEST_BYTES}, hex));
    return true;
}

static bool measure_all(const char *folder, cc_manifest *manifest, cc_error *err) {
    for (cc_tee tee = 0; tee < CC_TEE_COUNT; tee++) {
        if (cc_manifest_has_tee(manifest, tee) &&
            !cc_release_folder_measure(folder, manifest, tee, manifest->registers[tee], err)) {
            return false;
        }
    }
    return true;
}

bool cc_release_write(const char *folder, const char *name, const char *cmdline, cc_bytes sources,
                      cc_manifest **out, cc_error *err) {
    CC_AUTO(cc_manifest) *manifest = calloc(1, sizeof *manifest);
    if (manifest == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    /* Nothing is written to a folder that turns out to have no kernel. */
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_manifest_set_cmdline(manifest, cmdline, err) || !set_sources(manifest, sources, err) ||
        !list_files(folder, 0, CC_RELEASE_FIRMWARE, manifest, err) ||
        !write_stand_in(folder, CC_TEE_SIM, err) || !write_stand_in(folder, CC_TEE_SIM_TDX, err) ||
        !list_files(folder, CC_RELEASE_FIRMWARE, CC_RELEASE_ROLE_COUNT, manifest, err) ||
        !(name != NULL ? cc_manifest_set_name(manifest, name, err) : derive_name(manifest, err)) ||
        !measure_all(folder, manifest, err) || !cc_manifest_format(manifest, &text, err) ||
        !write_file(folder, CC_MANIFEST_FILE, cc_buffer_bytes(&text), err)) {
        return false;
    }
    *out = CC_MOVE(manifest);
    return true;
}
