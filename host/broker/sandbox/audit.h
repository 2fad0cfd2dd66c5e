/* What is done to a sandbox, in the audit log. */
#ifndef CC_BROKER_SANDBOX_AUDIT_H
#define CC_BROKER_SANDBOX_AUDIT_H

#include "host/broker/audit/audit.h"
#include "host/broker/sandbox/sandbox.h"

/* cc_audit_write() for an allowed change to the sandbox. `ticket` may be NULL. */
CC_MUST_USE __attribute__((format(printf, 5, 6))) bool
cc_sandbox_audit(cc_sandbox *sandbox, const char *tool, cc_audit_ticket *ticket, cc_error *err,
                 const char *format, ...);

#endif
