#include "host/doctor/doctor.h"

#include "host/doctor/checks.h"

#define FORMAT_VERSION 1

static const char *const status_names[] = {"ok", "warning", "failed"};

void cc_doctor_examine(const cc_doctor_options *options, cc_doctor_report *out) {
    const char *root = options->root != NULL ? options->root : "";
    *out =
        (cc_doctor_report){.tee = options->tee != NULL ? *options->tee : cc_exam_vendor_tee(root)};
    cc_exam exam = {.root = root, .tee = out->tee, .vmm = options->vmm, .report = out};
    bool simulated = cc_tee_is_simulated(exam.tee);
    if (simulated) {
        cc_exam_add(&exam, "tee", CC_DOCTOR_WARNING,
                    "for protection from the host, use snp or tdx (docs/hardware.md)",
                    "simulated: the host can read the guest's memory");
    } else if (!cc_exam_platform(&exam)) {
        return;
    }
    cc_exam_accelerator(&exam);
    cc_exam_qemu(&exam);
    cc_exam_libvirt(&exam);
    cc_exam_apparmor(&exam);
    if (options->firmware != NULL) {
        cc_exam_firmware(&exam, options->firmware);
    }
    if (!simulated) {
        cc_exam_key_slots(&exam);
    }
}

static const cc_doctor_check *first_failure(const cc_doctor_report *report) {
    for (size_t i = 0; i < report->count; i++) {
        if (report->checks[i].status == CC_DOCTOR_FAILED) {
            return &report->checks[i];
        }
    }
    return NULL;
}

bool cc_doctor_passed(const cc_doctor_report *report) {
    return first_failure(report) == NULL;
}

static bool require_passed(const cc_doctor_report *report, cc_error *err) {
    const cc_doctor_check *check = first_failure(report);
    return check == NULL || CC_FAIL(err, CC_ERR_UNAVAILABLE, "this host cannot launch %s: %s; %s",
                                    cc_tee_name(report->tee), check->found, check->fix);
}

bool cc_doctor_check_platform(cc_tee tee, cc_vmm vmm, cc_error *err) {
    cc_doctor_report report = {.tee = tee};
    (void)cc_exam_platform(&(cc_exam){.root = "", .tee = tee, .vmm = vmm, .report = &report});
    return require_passed(&report, err);
}

bool cc_doctor_detect(cc_tee *out, cc_error *err) {
    cc_doctor_report report = {.tee = cc_exam_vendor_tee("")};
    cc_exam exam = {.root = "", .tee = report.tee, .report = &report};
    /* Key slots are left out: a host that is full for now still has its TEE. */
    if (cc_exam_platform(&exam)) {
        cc_exam_qemu(&exam);
    }
    if (!require_passed(&report, err)) {
        return false;
    }
    *out = report.tee;
    return true;
}

bool cc_doctor_format_text(const cc_doctor_report *report, cc_buffer *out, cc_error *err) {
    for (size_t i = 0; i < report->count; i++) {
        const cc_doctor_check *check = &report->checks[i];
        if (!cc_buffer_printf(out, err, "%-8s %-19s %s\n", status_names[check->status], check->name,
                              check->found) ||
            (check->fix[0] != '\0' &&
             !cc_buffer_printf(out, err, "%28s %s\n", "fix:", check->fix))) {
            return false;
        }
    }
    return cc_buffer_printf(out, err,
                            cc_doctor_passed(report) ? "This host is ready to launch %s.\n"
                                                     : "This host cannot launch %s.\n",
                            cc_tee_name(report->tee));
}

bool cc_doctor_format_json(const cc_doctor_report *report, cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *checks = json_array();
    for (size_t i = 0; i < report->count; i++) {
        const cc_doctor_check *check = &report->checks[i];
        json_t *entry = json_pack("{s:s, s:s, s:s, s:s*}", "name", check->name, "status",
                                  status_names[check->status], "found", check->found, "fix",
                                  check->fix[0] != '\0' ? check->fix : NULL);
        if (json_array_append_new(checks, entry) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    CC_AUTO(json_t) *json = NULL;
    return cc_json_pack(&json, err, "{s:i, s:s, s:b, s:b, s:O}", "version", FORMAT_VERSION, "tee",
                        cc_tee_name(report->tee), "simulated", cc_tee_is_simulated(report->tee),
                        "passed", cc_doctor_passed(report), "checks", checks) &&
           cc_json_dump(json, JSON_INDENT(2), out, err) && cc_buffer_printf(out, err, "\n");
}
