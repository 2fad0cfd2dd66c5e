#include "guest-init/verity.h"

#include <sys/mount.h>
#include <sys/platform/x86.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/text.h"

/* Every processor with a TEE has SHA instructions. An emulator without them runs the kernel's
 * plain C faster than the vector code that it would choose. */
static const char *sha256_driver(void) {
    return CPU_FEATURE_PRESENT(SHA) ? "sha256" : "sha256-generic";
}

bool cc_verity_mount(const char *disk, json_t *parameters, cc_mapped device, const char *target,
                     cc_error *err) {
    json_int_t blocks = 0;
    const char *hash = NULL;
    const char *salt = NULL;
    uint8_t checked[32];
    cc_path path;
    /* Linux, Documentation/admin-guide/device-mapper/verity.rst. */
    if (!cc_json_unpack(parameters, "dm-verity's parameters", err, "{s:I, s:s, s:s}", "data_blocks",
                        &blocks, "root_hash", &hash, "salt", &salt) ||
        !cc_hex_decode_exact(hash, "root_hash", sizeof checked, checked, err) ||
        !cc_hex_decode_exact(salt, "salt", sizeof checked, checked, err) ||
        !cc_mapper_create(device, "verity", (uint64_t)blocks, err,
                          "1 %s %s 4096 4096 %lld %lld %s %s %s", disk, disk, blocks, blocks,
                          sha256_driver(), hash, salt) ||
        !cc_path_format(&path, err, "/dev/dm-%d", (int)device)) {
        return false;
    }
    (void)mkdir(target, 0755);
    return mount(path.text, target, "squashfs", MS_RDONLY | MS_NODEV, NULL) == 0 ||
           CC_FAIL_ERRNO(err, "cannot mount it");
}
