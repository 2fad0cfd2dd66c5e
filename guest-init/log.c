#include "guest-init/log.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/mman.h>

#include "common/channel/protocol.h"
#include "common/io.h"

#define SYSLOG_ACTION_READ_ALL 3

void cc_guest_log(const char *format, ...) {
    char line[512] = "cc-init: ";
    size_t used = strlen(line);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(line + used, sizeof line - used - 1, format, args);
    va_end(args);
    CC_AUTO_CLOSE int fd = open("/dev/kmsg", O_WRONLY | O_CLOEXEC);
    used = strlen(line);
    line[used++] = '\n';
    (void)cc_io_try_write(fd, (cc_bytes){(const uint8_t *)line, used});
}

int cc_guest_log_open(void) {
    cc_error ignored;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO_CLOSE int fd = memfd_create("log", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || !cc_buffer_reserve(&text, CC_GUEST_LOG_MAX, &ignored)) {
        return -1;
    }
    int len = klogctl(SYSLOG_ACTION_READ_ALL, (char *)text.data, (int)CC_GUEST_LOG_MAX);
    if (len < 0 || pwrite(fd, text.data, (size_t)len, 0) != len ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE) != 0) {
        return -1;
    }
    return CC_MOVE_FD(fd);
}
