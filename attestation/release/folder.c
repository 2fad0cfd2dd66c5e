#include "attestation/release/folder.h"

#include <string.h>

#include "common/file.h"
#include "common/openssl.h"
#include "common/text.h"

bool cc_release_folder_read(const char *folder, cc_release_role role, cc_buffer *contents,
                            cc_manifest_file *file, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "%s/%s", folder, cc_release_role_name(role)) ||
        !cc_file_read(path.text, cc_release_role_max_size(role), contents, err)) {
        return false;
    }
    if (contents->len == 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is empty", path.text);
    }
    file->size = contents->len;
    return cc_digest(EVP_sha256(), cc_buffer_bytes(contents), file->sha256, err);
}

bool cc_release_folder_read_listed(const char *folder, const cc_manifest *manifest,
                                   cc_release_role role, cc_buffer *contents, cc_error *err) {
    const cc_manifest_file *listed = &manifest->files[role];
    cc_manifest_file found;
    if (!cc_release_folder_read(folder, role, contents, &found, err)) {
        return false;
    }
    if (found.size != listed->size ||
        memcmp(found.sha256, listed->sha256, sizeof found.sha256) != 0) {
        char expected_hex[CC_HEX_SIZE(CC_RELEASE_DIGEST_SIZE)];
        char found_hex[sizeof expected_hex];
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "%s/%s is not the file of release %s: expected %zu bytes with SHA-256 %s, "
                       "found %zu with %s. Restore it, or assemble the release again",
                       folder, cc_release_role_name(role), manifest->name, (size_t)listed->size,
                       cc_hex_encode(CC_BYTES_OF(listed->sha256), expected_hex), contents->len,
                       cc_hex_encode(CC_BYTES_OF(found.sha256), found_hex));
    }
    return true;
}

bool cc_release_folder_measure(const char *folder, const cc_manifest *manifest, cc_tee tee,
                               cc_registers out[CC_RELEASE_MAX_VCPUS], cc_error *err) {
    CC_AUTO(cc_buffer) firmware = {0};
    CC_AUTO(cc_buffer) kernel = {0};
    CC_AUTO(cc_buffer) initramfs = {0};
    if (!cc_release_folder_read_listed(folder, manifest, cc_release_firmware_role(tee), &firmware,
                                       err) ||
        !cc_release_folder_read_listed(folder, manifest, cc_release_kernel_role(tee), &kernel,
                                       err) ||
        !cc_release_folder_read_listed(folder, manifest, CC_RELEASE_INITRAMFS, &initramfs, err)) {
        return false;
    }
    const cc_boot boot = {cc_buffer_bytes(&firmware), cc_buffer_bytes(&kernel),
                          cc_buffer_bytes(&initramfs), manifest->cmdline};
    return cc_measure_series(tee, &boot, CC_RELEASE_MAX_VCPUS, out, err) ||
           CC_FAIL_CONTEXT(err, "cannot measure %s for %s", folder, cc_tee_name(tee));
}
