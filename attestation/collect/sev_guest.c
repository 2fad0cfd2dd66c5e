/* /dev/sev-guest: Linux, drivers/virt/coco/sev-guest/sev-guest.c. */
#include <fcntl.h>
#include <linux/sev-guest.h>
#include <string.h>
#include <sys/ioctl.h>

#include "attestation/collect/interfaces.h"

/* The driver takes whole pages for the certificates, up to SEV_FW_BLOB_MAX_SIZE. */
#define CERTS_STEP 4096U
#define CERTS_MAX 16384U

/* The upper half of exitinfo2, which older headers do not name. */
#define VMM_ERROR_INVALID_LEN 1
#define VMM_ERROR_BUSY 2

typedef struct {
    struct snp_ext_report_req request;
    struct snp_report_resp response;
    uint8_t certs[CERTS_MAX];
} exchange;

static bool fail_request(int error, uint64_t exitinfo2, cc_error *err) {
    if (error == ETIMEDOUT || error == ENOTTY) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE,
                       "%s, so the kernel has disabled reports: relaunch the VM",
                       error == ETIMEDOUT ? "the host throttled a report request for a minute"
                                          : "an earlier report request failed");
    }
    return CC_FAIL(err, CC_ERR_UNAVAILABLE,
                   "the report request failed: %s (firmware error 0x%x, host error 0x%x)",
                   strerror(error), (uint32_t)exitinfo2, (uint32_t)(exitinfo2 >> 32));
}

/* The size to offer once the host has refused `offered` and asked for `wanted`. It only grows, so
 * the retries end. 0 gives up on the table: a verifier can get the certificates from AMD. */
static uint32_t next_certs_len(uint32_t offered, uint32_t wanted) {
    return wanted > offered && wanted <= CERTS_MAX && wanted % CERTS_STEP == 0 ? wanted : 0;
}

static bool run_exchange(int fd, exchange *message, cc_error *err) {
    for (int busy = 0; busy < CC_COLLECT_BUSY_TRIES;) {
        uint32_t offered = message->request.certs_len;
        struct snp_guest_request_ioctl call = {
            .msg_version = 1,
            .req_data = (uintptr_t)&message->request,
            .resp_data = (uintptr_t)&message->response,
        };
        /* The plain request is the first member of the extended one. */
        if (ioctl(fd, offered > 0 ? SNP_GET_EXT_REPORT : SNP_GET_REPORT, &call) == 0) {
            return true;
        }
        uint64_t vmm_error = call.exitinfo2 >> 32;
        if (errno == EIO && vmm_error == VMM_ERROR_INVALID_LEN && offered > 0) {
            message->request.certs_len = next_certs_len(offered, message->request.certs_len);
        } else if (errno == EAGAIN || errno == EINTR ||
                   (errno == EIO && vmm_error == VMM_ERROR_BUSY)) {
            /* Current kernels wait out throttling themselves; earlier ones pass it up. */
            busy++;
            (void)sleep(CC_COLLECT_BUSY_PAUSE_S);
        } else {
            return fail_request(errno, call.exitinfo2, err);
        }
    }
    return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the host throttled %d report requests in a row",
                   CC_COLLECT_BUSY_TRIES);
}

/* MSG_REPORT_RSP of the SEV-SNP firmware ABI. */
static bool read_response(cc_bytes in, cc_bytes *report, cc_error *err) {
    uint32_t status = 0;
    uint32_t size = 0;
    if (!cc_read_le32(&in, "status", &status, err) || !cc_read_le32(&in, "size", &size, err) ||
        !cc_read_skip(&in, "reserved bytes", 24, err)) {
        return false;
    }
    if (status != 0) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "the security processor refused with status 0x%x%s",
                       status,
                       status == 0x16   ? ": the VMPL is probably below the guest's own"
                       : status == 0x27 ? ": the host has loaded no signing key"
                                        : "");
    }
    if (size != CC_COLLECT_SNP_REPORT_SIZE) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected a report of %d bytes, found %u",
                       CC_COLLECT_SNP_REPORT_SIZE, size);
    }
    return cc_read_bytes(&in, "report", size, report, err);
}

bool cc_sev_guest_report(const char *path, uint32_t vmpl, const uint8_t *report_data,
                         cc_buffer *out, cc_error *err) {
    CC_AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return CC_FAIL_ERRNO(err, "cannot open the device");
    }
    exchange message = {.request = {.data.vmpl = vmpl, .certs_len = CERTS_STEP}};
    message.request.certs_address = (uintptr_t)message.certs;
    memcpy(message.request.data.user_data, report_data, CC_COLLECT_DATA_SIZE);

    cc_bytes report;
    if (!run_exchange(fd, &message, err) ||
        !read_response(CC_BYTES_OF(message.response.data), &report, err)) {
        return false;
    }
    /* The host writes the table. It is passed on unparsed, padding and all, for the verifier. */
    cc_bytes table = {message.certs, message.request.certs_len};
    return cc_buffer_append(out, report, err) &&
           (cc_bytes_all_zero(table) || cc_buffer_append(out, table, err));
}
