/* How cc-unpack is run, and what it tells its parent. Its one argument is a JSON object:
 *   {"max_size": BYTES, "ref": TEXT, "overrides": {"env": {...}, "user": TEXT, "workdir": TEXT}}
 * where "ref" and each override may be absent. Each report is a line of JSON:
 *   {"stage": NUMBER, "done": BYTES, "total": BYTES}    any number of these, and then
 *   {"config": {...}} or {"code": NUMBER, "error": TEXT}
 * Nothing but an error is reported before the source has been read to its end. */
#ifndef CC_IMAGE_REPORT_H
#define CC_IMAGE_REPORT_H

#include "common/clock.h"
#include "common/json.h"

enum {
    CC_UNPACK_FD_SOURCE, /* A tar archive of an image, or of a root. */
    CC_UNPACK_FD_ROOT,   /* Gets a tar archive of the merged root. */
    CC_UNPACK_FD_COMPLAINTS,
    CC_UNPACK_FD_REPORTS,
    CC_UNPACK_FD_SPOOL, /* An empty scratch file. */
};

typedef enum {
    CC_STAGE_MERGE,
    CC_STAGE_PACK
} cc_stage;

typedef struct {
    int fd;
    cc_deadline quiet_until;
} cc_reporter;

/* Takes `report`. A parent that has stopped listening is not an error. */
void cc_report(const cc_reporter *reporter, json_t *report);

/* Reports a few times a second, and at the end. */
void cc_report_progress(cc_reporter *reporter, cc_stage stage, uint64_t done, uint64_t total);

#endif
