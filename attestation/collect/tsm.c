/* configfs-tsm: Linux, Documentation/ABI/testing/configfs-tsm. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "attestation/collect/interfaces.h"
#include "common/file.h"
#include "common/text.h"

#define BLOB_MAX ((size_t)32768) /* TSM_OUTBLOB_MAX */

/* A report's folder, which the kernel fills on mkdir. The path is empty until then. */
typedef struct {
    cc_path path;
    uint64_t writes;
} entry;

static void entry_drop(entry *report) {
    if (report->path.text[0] != '\0') {
        (void)rmdir(report->path.text);
    }
}

static bool entry_make(const char *folder, entry *out, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "%s/cc-XXXXXX", folder)) {
        return false;
    }
    if (mkdtemp(path.text) == NULL) {
        return errno == ENXIO ? CC_FAIL(err, CC_ERR_NOT_FOUND, "no report driver is loaded")
                              : CC_FAIL_ERRNO(err, "cannot create an entry");
    }
    out->path = path;
    return true;
}

static bool entry_write(entry *report, const char *name, cc_bytes value, cc_error *err) {
    cc_path path;
    report->writes++;
    return cc_path_format(&path, err, "%s/%s", report->path.text, name) &&
           cc_file_write_existing(path.text, value, err);
}

/* configfs hands over a whole attribute in one read, which is also what makes the report. EBUSY
 * means that the host still has an earlier TDX request, one that timed out or was interrupted. */
static bool entry_read(const entry *report, const char *name, cc_buffer *out, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "%s/%s", report->path.text, name) ||
        !cc_buffer_reserve(out, BLOB_MAX, err)) {
        return false;
    }
    CC_AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return CC_FAIL_ERRNO(err, "cannot open %s", name);
    }
    for (int tries = 1;; tries++) {
        ssize_t count = read(fd, out->data + out->len, BLOB_MAX);
        if (count >= 0) {
            cc_buffer_set_len(out, out->len + (size_t)count);
            return true;
        }
        if ((errno != EBUSY && errno != EINTR) || tries == CC_COLLECT_BUSY_TRIES) {
            break;
        }
        (void)sleep(CC_COLLECT_BUSY_PAUSE_S);
    }
    if (errno == EBUSY || errno == ETIMEDOUT || errno == EIO || errno == ENOTTY) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the host did not answer the request for %s: %s",
                       name, strerror(errno));
    }
    return CC_FAIL_ERRNO(err, "cannot read %s", name);
}

static bool entry_read_line(const entry *report, const char *name, cc_buffer *out, cc_error *err) {
    if (!entry_read(report, name, out, err)) {
        return false;
    }
    cc_buffer_set_len(out, strcspn(cc_buffer_text(out), "\n"));
    return true;
}

static bool entry_provider(const entry *report, cc_collect_tee *out, cc_error *err) {
    CC_AUTO(cc_buffer) line = {0};
    if (!entry_read_line(report, "provider", &line, err)) {
        return false;
    }
    const char *name = cc_buffer_text(&line);
    if (strcmp(name, "sev_guest") != 0 && strcmp(name, "tdx_guest") != 0) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND,
                       "expected the provider sev_guest or tdx_guest, found \"%.32s\"", name);
    }
    *out = name[0] == 's' ? CC_COLLECT_SNP : CC_COLLECT_TDX;
    return true;
}

/* The kernel counts the writes to an entry. This also shows a write to inblob that failed, since
 * configfs applies it at close() and drops the error. */
static bool entry_check_generation(const entry *report, cc_error *err) {
    CC_AUTO(cc_buffer) line = {0};
    uint64_t generation = 0;
    if (!entry_read_line(report, "generation", &line, err) ||
        !cc_number_parse(cc_buffer_text(&line), "generation", 0, UINT64_MAX, &generation, err)) {
        return false;
    }
    return generation == report->writes ||
           CC_FAIL(err, CC_ERR_CONFLICT,
                   "expected generation %ju, found %ju: another process changed the request",
                   (uintmax_t)report->writes, (uintmax_t)generation);
}

static bool read_snp(entry *report, uint32_t vmpl, cc_buffer *out, cc_error *err) {
    char level[16];
    (void)snprintf(level, sizeof level, "%u", vmpl);
    if (!entry_write(report, "privlevel", cc_bytes_of_text(level), err)) {
        return CC_FAIL_CONTEXT(err, "VMPL %u is probably below the guest's own", vmpl);
    }
    size_t start = out->len;
    if (!entry_read(report, "outblob", out, err)) {
        return false;
    }
    if (out->len - start != CC_COLLECT_SNP_REPORT_SIZE) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected a report of %d bytes, found %zu",
                       CC_COLLECT_SNP_REPORT_SIZE, out->len - start);
    }
    return entry_read(report, "auxblob", out, err);
}

static bool read_tdx(const entry *report, cc_buffer *out, cc_error *err) {
    size_t start = out->len;
    /* Linux 6.12 drops the host's error status, and leaves the quote empty. */
    return entry_read(report, "outblob", out, err) &&
           (out->len > start ||
            CC_FAIL(err, CC_ERR_UNAVAILABLE,
                    "the host returned an empty quote: check that its quote generation service "
                    "(qgs) is running and that the platform is registered with Intel"));
}

bool cc_tsm_provider(const char *path, cc_collect_tee *out, cc_error *err) {
    CC_AUTO(entry) report = {0};
    return entry_make(path, &report, err) && entry_provider(&report, out, err);
}

bool cc_tsm_report(const char *path, uint32_t vmpl, const uint8_t *report_data, cc_buffer *out,
                   cc_error *err) {
    CC_AUTO(entry) report = {0};
    cc_collect_tee tee;
    return entry_make(path, &report, err) && entry_provider(&report, &tee, err) &&
           entry_write(&report, "inblob", (cc_bytes){report_data, CC_COLLECT_DATA_SIZE}, err) &&
           (tee == CC_COLLECT_SNP ? read_snp(&report, vmpl, out, err)
                                  : read_tdx(&report, out, err)) &&
           entry_check_generation(&report, err);
}
