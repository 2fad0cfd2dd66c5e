/* The decision on a guest. Nothing of a session is sent until this has returned true. */
#ifndef CC_BROKER_VERDICT_H
#define CC_BROKER_VERDICT_H

#include "host/broker/launch/expectation.h"
#include "host/broker/launch/opening.h"
#include "host/link/link.h"

/* Verifies the answer and gives the launch id to this guest. `started` is the host's word, and
 * supplies a root only to a launch that the owner asked to simulate. *verdict gets the verifier's
 * verdict as JSON. */
CC_MUST_USE bool cc_judge_guest(const cc_broker *broker, const cc_expectation *expected,
                                const cc_answer *answer, json_t **verdict, cc_error *err);

#endif
