#include "host/doctor/checks.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/file.h"
#include "common/text.h"
#include "host/doctor/probe.h"

void cc_exam_add(const cc_exam *exam, const char *name, cc_doctor_status status, const char *fix,
                 const char *found_format, ...) {
    cc_doctor_report *report = exam->report;
    if (report->count == CC_DOCTOR_CHECKS_MAX) {
        abort(); /* The list of checks is fixed, so this is a bug. */
    }
    cc_doctor_check *check = &report->checks[report->count++];
    *check = (cc_doctor_check){.name = name, .status = status};
    va_list args;
    va_start(args, found_format);
    (void)vsnprintf(check->found, sizeof check->found, found_format, args);
    va_end(args);
    cc_text_clean(check->found);
    (void)snprintf(check->fix, sizeof check->fix, "%s", status == CC_DOCTOR_OK ? "" : fix);
}

bool cc_exam_exists(const cc_exam *exam, const char *path) {
    cc_path full;
    cc_error ignored;
    return cc_path_format(&full, &ignored, "%s%s", exam->root, path) &&
           access(full.text, F_OK) == 0;
}

bool cc_exam_is_on(const cc_exam *exam, const char *parameter) {
    CC_AUTO(cc_buffer) value = {0};
    return cc_probe_read(exam->root, parameter, &value) && value.len > 0 &&
           (value.data[0] == 'Y' || value.data[0] == '1');
}

cc_version cc_version_parse(const char *text) {
    char *rest = NULL;
    unsigned long major = strtoul(text, &rest, 10);
    return *rest == '.' ? (cc_version){major, strtoul(rest + 1, NULL, 10)} : (cc_version){0};
}

bool cc_version_at_least(cc_version version, cc_version least) {
    return version.major != least.major ? version.major > least.major
                                        : version.minor >= least.minor;
}
