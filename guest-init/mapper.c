#include "guest-init/mapper.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "common/cleanup.h"

#define SECTORS_PER_BLOCK 8

typedef struct {
    struct dm_ioctl header;
    struct dm_target_spec target;
    char parameters[256];
} dm_request;

static dm_request request_for(cc_mapped device, uint32_t flags) {
    dm_request request = {.header = {.version = {DM_VERSION_MAJOR, 0, 0},
                                     .data_size = sizeof(dm_request),
                                     .data_start = offsetof(dm_request, target),
                                     .flags = flags}};
    (void)snprintf(request.header.name, sizeof request.header.name, "cc%d", (int)device);
    return request;
}

bool cc_mapper_create(cc_mapped device, const char *target, uint64_t blocks, cc_error *err,
                      const char *format, ...) {
    bool read_only = device != CC_MAPPED_TAGGED && device != CC_MAPPED_SCRATCH;
    dm_request create = request_for(device, DM_PERSISTENT_DEV_FLAG);
    dm_request resume = request_for(device, 0);
    dm_request load = request_for(device, DM_SECURE_DATA_FLAG | (read_only ? DM_READONLY_FLAG : 0));
    create.header.dev = device; /* The minor number. */
    load.header.target_count = 1;
    load.target.length = blocks * SECTORS_PER_BLOCK;
    (void)snprintf(load.target.target_type, sizeof load.target.target_type, "%s", target);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(load.parameters, sizeof load.parameters, format, args);
    va_end(args);
    CC_AUTO_CLOSE int control = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);
    bool made = control >= 0 && ioctl(control, DM_DEV_CREATE, &create) == 0 &&
                ioctl(control, DM_TABLE_LOAD, &load) == 0 &&
                ioctl(control, DM_DEV_SUSPEND, &resume) == 0;
    explicit_bzero(&load, sizeof load);
    return made || CC_FAIL_ERRNO(err, "cannot set up dm-%s", target);
}
