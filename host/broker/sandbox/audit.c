#include "host/broker/sandbox/audit.h"

#include <stdarg.h>
#include <stdio.h>

bool cc_sandbox_audit(cc_sandbox *sandbox, const char *tool, cc_audit_ticket *ticket, cc_error *err,
                      const char *format, ...) {
    char detail[CC_AUDIT_DETAIL_MAX];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(detail, sizeof detail, format, args);
    va_end(args);
    cc_subject subject = cc_sandbox_subject(sandbox);
    cc_audit_event event = {.subject = &subject,
                            .tool = tool,
                            .decision = CC_DECISION_ALLOW,
                            .effect = CC_EFFECT_WRITE,
                            .detail = detail};
    return cc_audit_write(&cc_sandbox_broker(sandbox)->state, &event, ticket, err);
}
