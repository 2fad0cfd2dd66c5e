/* What the broker itself says to a workload, before it closes the connection. */
#ifndef CC_BROKER_EGRESS_ANSWER_H
#define CC_BROKER_EGRESS_ANSWER_H

#include "host/broker/http/head.h"

/* Whether it was the broker's decision, rather than a failure. */
bool cc_answer_is_denial(const cc_error *cause);
unsigned cc_answer_status(const cc_error *cause);

/* As JSON or as a git push's result if the request asks for that, else as text.
 * `request` may be empty. Unless `wait_s` is 0, it is sent as Retry-After. */
void cc_answer_http(cc_wire *client, const cc_http_head *request, unsigned status, unsigned wait_s,
                    const char *text);

/* For a client that speaks something else. */
void cc_answer_line(cc_wire *client, const char *text);

#endif
