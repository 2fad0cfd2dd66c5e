/* Holds a request back, body and all, for its idempotency key or a person's approval
 * (docs/approvals.md). Whatever took time ends with CC_HOLD_AGAIN, so that what is sent was judged
 * by the policy and the secrets as they are at that moment. */
#ifndef CC_BROKER_EGRESS_HOLD_H
#define CC_BROKER_EGRESS_HOLD_H

#include "host/broker/approvals/approvals.h"
#include "host/broker/egress/connection.h"
#include "host/broker/egress/injection.h"
#include "host/broker/http/body.h"
#include "host/broker/idempotency/idempotency.h"

/* `CC_AUTO(cc_hold) hold = {.connection};` It lasts over all the judgements of one request. */
typedef struct {
    cc_connection *connection;
    cc_http_head head; /* As received, but for the framing of a body that is held. */
    bool counted;      /* Against the sandbox's rate. */
    bool has_body;
    cc_wire body; /* No socket: all of the body is pending on it. */
    size_t charged;
    char length[24];
    cc_idempotency claim;
    cc_approval approval;
    cc_buffer approved; /* What that is bound to. */
    bool reads_refs;    /* It goes without approval, as the first step of a push. */
} cc_hold;

void cc_hold_drop(cc_hold *hold);

/* One judgement, which has allowed the request. All is borrowed. */
typedef struct {
    const cc_guard *guard;
    const cc_flow *flow;
    const cc_injection *injection;
    const cc_audit_event *event;
    cc_http_body *body;
} cc_judged;

typedef enum {
    CC_HOLD_SEND,
    CC_HOLD_AGAIN,    /* Judge it anew, from hold->head. */
    CC_HOLD_ANSWERED, /* The workload has its reply, and the connection ends. */
} cc_hold_next;

/* Before the server is dialled, which a replay does not need. */
CC_MUST_USE bool cc_hold_for_key(cc_hold *hold, const cc_judged *request, cc_hold_next *next,
                                 cc_error *err);

/* After that, since a rule may be for the address, and nobody should be asked in vain. */
CC_MUST_USE bool cc_hold_for_approval(cc_hold *hold, const cc_judged *request, cc_hold_next *next,
                                      cc_error *err);

/* With `reads_refs`: refuses a reply that is not git's, so that no other server is read that way.
 */
CC_MUST_USE bool cc_hold_check_refs(const cc_http_head *response, cc_error *err);

#endif
