#include "host/image/unpack/report.h"

#include "common/io.h"

#define INTERVAL_MS 100

void cc_report(const cc_reporter *reporter, json_t *report) {
    CC_AUTO(json_t) *owned = report;
    CC_AUTO(cc_buffer) line = {0};
    cc_error ignored;
    (void)(owned != NULL && cc_json_dump(owned, JSON_COMPACT, &line, &ignored) &&
           cc_buffer_printf(&line, &ignored, "\n") &&
           cc_io_write_all(reporter->fd, cc_buffer_bytes(&line), CC_NEVER, &ignored));
}

void cc_report_progress(cc_reporter *reporter, cc_stage stage, uint64_t done, uint64_t total) {
    if (done == total || cc_deadline_left_ms(reporter->quiet_until) == 0) {
        reporter->quiet_until = cc_deadline_in(INTERVAL_MS);
        cc_report(reporter, json_pack("{s:i,s:I,s:I}", "stage", (int)stage, "done",
                                      (json_int_t)done, "total", (json_int_t)total));
    }
}
