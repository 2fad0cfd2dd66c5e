#include "host/image/seal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/text.h"
#include "host/image/tool.h"
#include "host/link/vm.h"

/* Hosts see all that is hashed, and the root hash is what is trusted: a salt would add nothing. */
#define SALT "0000000000000000000000000000000000000000000000000000000000000000"
#define HASH_LABEL "Root hash:"
#define HASH_DIGITS 64

static bool append_tree(const char *path, off_t size, char root_hash[HASH_DIGITS + 1],
                        cc_error *err) {
    cc_path program;
    cc_path file;
    char offset[48];
    char blocks[48];
    (void)snprintf(offset, sizeof offset, "--hash-offset=%jd", (intmax_t)size);
    (void)snprintf(blocks, sizeof blocks, "--data-blocks=%jd",
                   (intmax_t)size / CC_IMAGE_BLOCK_SIZE);
    if (realpath(path, file.text) == NULL) {
        return CC_FAIL_ERRNO(err, "cannot find %s", path);
    }
    char salt[] = "--salt=" SALT;
    char *const argv[] = {program.text,
                          "format",
                          "--no-superblock",
                          "--hash=sha256",
                          salt,
                          "--data-block-size=4096",
                          "--hash-block-size=4096",
                          offset,
                          blocks,
                          file.text,
                          file.text,
                          NULL};
    CC_AUTO(cc_buffer) output = {0};
    bool succeeded = false;
    if (!cc_tool_find("veritysetup", "cryptsetup-bin", &program, err) ||
        !cc_tool_run(argv, (char *const[]){NULL}, (cc_bytes){0}, &output, &succeeded, err)) {
        return false;
    }
    const char *line = strstr(cc_buffer_text(&output), HASH_LABEL);
    return (succeeded && line != NULL && sscanf(line, HASH_LABEL " %64[0-9a-f]", root_hash) == 1 &&
            strlen(root_hash) == HASH_DIGITS) ||
           CC_FAIL(err, CC_ERR_SYSTEM, "veritysetup failed: %s", cc_buffer_text(&output));
}

bool cc_image_size_check(int64_t size, cc_error *err) {
    return (size > 0 && size % CC_IMAGE_BLOCK_SIZE == 0) ||
           CC_FAIL(err, CC_ERR_MALFORMED,
                   "an image is one or more blocks of %d bytes, and this has %jd bytes",
                   CC_IMAGE_BLOCK_SIZE, (intmax_t)size);
}

bool cc_image_seal(const char *path, json_t *config, json_t **description, cc_error *err) {
    struct stat status;
    CC_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0) {
        return CC_FAIL_ERRNO(err, "cannot open %s", path);
    }
    char root_hash[HASH_DIGITS + 1] = "";
    cc_vm_file file;
    if (!cc_image_size_check(status.st_size, err) ||
        !append_tree(path, status.st_size, root_hash, err) ||
        !cc_vm_file_describe_fd(fd, &file, err)) {
        return false;
    }
    if (fchmod(fd, 0444) != 0 || fsync(fd) != 0) {
        return CC_FAIL_ERRNO(err, "cannot save %s", path);
    }
    return cc_json_pack(description, err, "{s:i,s:I,s:o,s:{s:I,s:s,s:s},s:O}", "version",
                        CC_IMAGE_FORMAT, "size", (json_int_t)file.size, "sha256",
                        cc_json_hex(CC_BYTES_OF(file.sha256)), "verity", "data_blocks",
                        (json_int_t)status.st_size / CC_IMAGE_BLOCK_SIZE, "root_hash", root_hash,
                        "salt", SALT, "config", config);
}
