#include "guest-init/verity.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/platform/x86.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/text.h"

#define KEY_SIZE 64

/* Every processor with a TEE has SHA instructions. An emulator without them runs the kernel's
 * plain C faster than the vector code that it would choose. */
static const char *sha256_driver(void) {
    return CPU_FEATURE_PRESENT(SHA) ? "sha256" : "sha256-generic";
}

/* Above dm-verity, so that nothing is decrypted that the host has changed. */
static bool decrypt(cc_mapped device, uint64_t blocks, const char *key, cc_error *err) {
    uint8_t checked[KEY_SIZE];
    bool is_hex = cc_hex_decode_exact(key, "the image's key", sizeof checked, checked, err);
    explicit_bzero(checked, sizeof checked);
    /* Linux, Documentation/admin-guide/device-mapper/dm-crypt.rst. */
    return is_hex && cc_mapper_create(device, "crypt", blocks, err,
                                      "aes-xts-plain64 %s 0 /dev/dm-%d 0 2 sector_size:4096 "
                                      "iv_large_sectors",
                                      key, CC_MAPPED_CIPHERTEXT);
}

bool cc_verity_mount(const char *disk, json_t *parameters, cc_mapped device, const char *target,
                     cc_error *err) {
    json_int_t blocks = 0;
    const char *hash = NULL;
    const char *salt = NULL;
    const char *key = NULL;
    uint8_t checked[32];
    cc_path path;
    /* Linux, Documentation/admin-guide/device-mapper/verity.rst. */
    if (!cc_json_unpack(parameters, "dm-verity's parameters", err, "{s:I, s:s, s:s, s?s}",
                        "data_blocks", &blocks, "root_hash", &hash, "salt", &salt, "key", &key) ||
        !cc_hex_decode_exact(hash, "root_hash", sizeof checked, checked, err) ||
        !cc_hex_decode_exact(salt, "salt", sizeof checked, checked, err) ||
        !cc_mapper_create(key == NULL ? device : CC_MAPPED_CIPHERTEXT, "verity", (uint64_t)blocks,
                          err, "1 %s %s 4096 4096 %lld %lld %s %s %s", disk, disk, blocks, blocks,
                          sha256_driver(), hash, salt) ||
        (key != NULL && !decrypt(device, (uint64_t)blocks, key, err)) ||
        !cc_path_format(&path, err, "/dev/dm-%d", (int)device)) {
        return false;
    }
    (void)mkdir(target, 0755);
    return mount(path.text, target, "squashfs", MS_RDONLY | MS_NODEV, NULL) == 0 ||
           CC_FAIL_ERRNO(err, "cannot mount it");
}
