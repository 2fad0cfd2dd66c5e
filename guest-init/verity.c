#include "guest-init/verity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/dm-ioctl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/platform/x86.h>

#include "common/text.h"

#define SECTORS_PER_BLOCK 8

typedef struct {
    struct dm_ioctl header;
    struct dm_target_spec target;
    char parameters[256];
} dm_request;

static dm_request request_with(uint32_t flags) {
    return (dm_request){.header = {.version = {DM_VERSION_MAJOR, 0, 0},
                                   .data_size = sizeof(dm_request),
                                   .data_start = offsetof(dm_request, target),
                                   .flags = flags,
                                   .name = "root"}};
}

/* Every processor with a TEE has SHA instructions. An emulator without them runs the kernel's
 * plain C faster than the vector code that it would choose. */
static const char *sha256_driver(void) {
    return CPU_FEATURE_PRESENT(SHA) ? "sha256" : "sha256-generic";
}

bool cc_verity_open(const cc_verity_image *image, cc_error *err) {
    char hash[CC_HEX_SIZE(sizeof image->hash)];
    char salt[CC_HEX_SIZE(sizeof image->salt)];
    dm_request create = request_with(DM_PERSISTENT_DEV_FLAG); /* Minor number 0. */
    dm_request resume = request_with(0);
    dm_request load = request_with(DM_READONLY_FLAG);
    load.header.target_count = 1;
    load.target = (struct dm_target_spec){.length = image->data_blocks * SECTORS_PER_BLOCK,
                                          .target_type = "verity"};
    /* Linux, Documentation/admin-guide/device-mapper/verity.rst. */
    (void)snprintf(load.parameters, sizeof load.parameters,
                   "1 /dev/vda /dev/vda 4096 4096 %" PRIu64 " %" PRIu64 " %s %s %s",
                   image->data_blocks, image->data_blocks, sha256_driver(),
                   cc_hex_encode(CC_BYTES_OF(image->hash), hash),
                   cc_hex_encode(CC_BYTES_OF(image->salt), salt));
    CC_AUTO_CLOSE int control = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);
    return (control >= 0 && ioctl(control, DM_DEV_CREATE, &create) == 0 &&
            ioctl(control, DM_TABLE_LOAD, &load) == 0 &&
            ioctl(control, DM_DEV_SUSPEND, &resume) == 0) ||
           CC_FAIL_ERRNO(err, "cannot open the root disk with dm-verity");
}
