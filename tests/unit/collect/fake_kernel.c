/* Numbers and offsets are spelt out, not shared with the code under test. */
#include "tests/unit/collect/fake_kernel.h"

#include <stdio.h>
#include <string.h>

#include "common/file.h"

#define SNP_GET_REPORT 0xC0205300
#define SNP_GET_EXT_REPORT 0xC0205302
#define TDX_CMD_GET_REPORT0 0xC4405401

typedef struct {
    uint8_t report_data[64];
    uint32_t vmpl;
    uint8_t reserved[28];
    uint8_t *certs;
    uint32_t certs_len;
} snp_request;

typedef struct {
    uint8_t version;
    snp_request *request;
    uint8_t *response;
    uint32_t firmware_error;
    uint32_t vmm_error;
} snp_call;

int __wrap_ioctl(int fd, unsigned long command, void *argument);
char *__wrap_mkdtemp(char *path);
char *__real_mkdtemp(char *path);
int __wrap_rmdir(const char *path);
ssize_t __wrap_read(int fd, void *data, size_t len);
ssize_t __real_read(int fd, void *data, size_t len);
unsigned __wrap_sleep(unsigned seconds);

fake_kernel kernel;
static cc_path entry; /* The configfs entry that was made last. */

static int fail_with(int error) {
    errno = error;
    return -1;
}

static bool request_fails(void) {
    kernel.requests++;
    return kernel.failures > 0 && kernel.failures-- > 0;
}

static void put_report_data(uint8_t *out, const uint8_t *report_data) {
    memcpy(out, report_data, 64);
    out[63] ^= kernel.other_report_data;
}

static uint32_t make_snp_report(uint8_t *out, const uint8_t *report_data) {
    memset(out, 0, 1184);
    put_report_data(out + 0x50, report_data);
    memset(out + 0xC0, FAKE_BINDING_BYTE, 32);
    return kernel.report_size != 0 ? kernel.report_size : 1184;
}

static int snp_ioctl(snp_call *call, bool extended) {
    snp_request *request = call->request;
    if (call->version == 0 || !cc_bytes_all_zero(CC_BYTES_OF(request->reserved)) ||
        (extended && (request->certs_len % 4096 != 0 || request->certs_len > 16384))) {
        return fail_with(EINVAL);
    }
    if (request_fails()) {
        call->vmm_error = kernel.failure_vmm;
        return fail_with(kernel.failure_errno);
    }
    if (extended && (kernel.table_claim != 0 || request->certs_len < kernel.table_len)) {
        request->certs_len =
            kernel.table_claim != 0 ? kernel.table_claim : (kernel.table_len + 4095) / 4096 * 4096;
        call->vmm_error = 1;
        return fail_with(EIO);
    }
    if (extended) {
        memset(request->certs, 0, request->certs_len);
        memset(request->certs, FAKE_TABLE_BYTE, kernel.table_len);
    }
    kernel.vmpl = request->vmpl;
    memset(call->response, 0, 4000);
    cc_store_le(call->response, 4, kernel.status);
    cc_store_le(call->response + 4, 4, make_snp_report(call->response + 32, request->report_data));
    return 0;
}

static int tdx_ioctl(uint8_t *call) {
    if (request_fails()) {
        return fail_with(kernel.failure_errno);
    }
    uint8_t *report = call + 64;
    memset(report, 0, 1024);
    put_report_data(report + 128, call);
    memset(report + 576, FAKE_BINDING_BYTE, 48);
    return 0;
}

int __wrap_ioctl(int fd, unsigned long command, void *argument) {
    (void)fd;
    if (command == SNP_GET_REPORT || command == SNP_GET_EXT_REPORT) {
        return snp_ioctl(argument, command == SNP_GET_EXT_REPORT);
    }
    return command == TDX_CMD_GET_REPORT0 ? tdx_ioctl(argument) : fail_with(ENOTTY);
}

static void attribute_put(const char *name, const char *text) {
    cc_path path;
    cc_error err;
    if (!cc_path_format(&path, &err, "%s/%s", entry.text, name) ||
        !cc_file_replace(path.text, cc_bytes_of_text(text), 0600, &err)) {
        abort();
    }
}

/* What was written to an attribute: nothing if the driver does not have it. */
static cc_buffer attribute_get(const char *name) {
    cc_path path;
    cc_error err;
    CC_AUTO(cc_buffer) value = {0};
    return cc_path_format(&path, &err, "%s/%s", entry.text, name) &&
                   cc_file_read(path.text, 64, &value, &err)
               ? cc_buffer_move(&value)
               : (cc_buffer){0};
}

static bool is_snp(void) {
    return strcmp(kernel.provider, "sev_guest\n") == 0;
}

char *__wrap_mkdtemp(char *path) {
    if (strstr(path, "/tsm/report/") == NULL) {
        return __real_mkdtemp(path);
    }
    if (kernel.provider == NULL) {
        errno = ENXIO;
        return NULL;
    }
    if (__real_mkdtemp(path) == NULL) {
        return NULL;
    }
    (void)snprintf(entry.text, sizeof entry.text, "%s", path);
    kernel.open_entries++;
    attribute_put("provider", kernel.provider);
    attribute_put("generation", "");
    attribute_put("inblob", "");
    attribute_put("outblob", "");
    if (is_snp()) {
        attribute_put("privlevel", "");
        attribute_put("auxblob", "");
    }
    return path;
}

int __wrap_rmdir(const char *path) {
    cc_error err;
    kernel.open_entries--;
    return cc_folder_remove(path, &err) ? 0 : -1;
}

static ssize_t read_outblob(uint8_t *out) {
    CC_AUTO(cc_buffer) inblob = attribute_get("inblob");
    CC_AUTO(cc_buffer) level = attribute_get("privlevel");
    if (inblob.len != 64) {
        return fail_with(EINVAL);
    }
    if (request_fails()) {
        return fail_with(kernel.failure_errno);
    }
    if (is_snp()) {
        kernel.vmpl = (uint32_t)strtoul(cc_buffer_text(&level), NULL, 10);
        return make_snp_report(out, inblob.data);
    }
    memset(out, FAKE_QUOTE_BYTE, 5000);
    cc_store_le(out, 2, kernel.quote_version);
    put_report_data(out + (kernel.quote_version == 5 ? 574 : 568), inblob.data);
    return kernel.quote_version == 0 ? 0 : kernel.report_size != 0 ? kernel.report_size : 5000;
}

static ssize_t read_generation(char *out, size_t len) {
    CC_AUTO(cc_buffer) inblob = attribute_get("inblob");
    CC_AUTO(cc_buffer) level = attribute_get("privlevel");
    return snprintf(out, len, "%d\n",
                    (inblob.len > 0) + (level.len > 0) + kernel.interfering_writer);
}

ssize_t __wrap_read(int fd, void *data, size_t len) {
    char link[32];
    cc_path target = {{0}};
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const char *name =
        readlink(link, target.text, sizeof target.text - 1) > 0 ? basename(target.text) : "";
    if (strcmp(name, "outblob") == 0) {
        return read_outblob(data);
    }
    if (strcmp(name, "auxblob") == 0) {
        memset(data, FAKE_TABLE_BYTE, kernel.table_len);
        return kernel.table_len;
    }
    return strcmp(name, "generation") == 0 ? read_generation(data, len)
                                           : __real_read(fd, data, len);
}

unsigned __wrap_sleep(unsigned seconds) {
    kernel.pauses += seconds > 0;
    return 0;
}
