/* The decision on a guest. Nothing of a session is sent until this has returned true. */
#ifndef CC_BROKER_VERDICT_H
#define CC_BROKER_VERDICT_H

#include "host/broker/launch/expectation.h"
#include "host/broker/launch/opening.h"
#include "host/link/link.h"

/* `CC_AUTO(cc_judgement) judgement = {0};` also owns a failed one. */
typedef struct {
    json_t *verdict; /* The verifier's. */
    int64_t time_ms; /* As of which it was reached. */
    /* What it rests on beside the evidence, as cc_receipt_collateral_export() gives it. */
    json_t *items, *collateral, *roots;
} cc_judgement;

void cc_judgement_drop(cc_judgement *judgement);

/* Verifies the answer and gives the launch id to this guest. `started` is the host's word, and
 * supplies a root only to a launch that the owner asked to simulate. */
CC_MUST_USE bool cc_judge_guest(const cc_broker *broker, const cc_expectation *expected,
                                const cc_answer *answer, cc_judgement *judgement, cc_error *err);

#endif
