/* /dev/tdx_guest: Linux, include/uapi/linux/tdx-guest.h, which Debian 12's headers lack. */
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "attestation/collect/interfaces.h"

typedef struct {
    uint8_t report_data[CC_COLLECT_DATA_SIZE];
    uint8_t tdreport[CC_COLLECT_TDREPORT_SIZE];
} report_request;

#define GET_REPORT0 _IOWR('T', 1, report_request)

bool cc_tdx_guest_report(const char *path, const uint8_t *report_data, cc_buffer *out,
                         cc_error *err) {
    CC_AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return CC_FAIL_ERRNO(err, "cannot open the device");
    }
    report_request request = {0};
    memcpy(request.report_data, report_data, sizeof request.report_data);
    if (ioctl(fd, GET_REPORT0, &request) != 0) {
        return CC_FAIL_ERRNO(err, "the TDREPORT request failed");
    }
    return cc_buffer_append(out, CC_BYTES_OF(request.tdreport), err);
}
