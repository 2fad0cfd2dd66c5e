/* What a guest's evidence must say, worked out by the broker alone: from its owner's policy as it
 * is now, and the terms of the launch. Nothing in it is learnt from a host or a report. */
#ifndef CC_BROKER_EXPECTATION_H
#define CC_BROKER_EXPECTATION_H

#include "host/broker/launch/terms.h"

/* `CC_AUTO(cc_expectation) expected = {0};` also owns a failed one. */
typedef struct {
    const cc_terms *terms;
    cc_policy *policy; /* Lacks only the report data, which depends on the connection. */
    bool simulated;    /* Whether the owner asked for a simulated TEE. */
    bool lacks_rtmr0;  /* Real TDX with no value enrolled: nothing can be accepted. */
} cc_expectation;

/* It borrows `terms`. A release that has been retired is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_expectation_make(cc_expectation *expected, const cc_broker *broker,
                                     const cc_terms *terms, cc_error *err);
void cc_expectation_drop(cc_expectation *expected);

/* A digest of all that the owner has said about which guests to launch and to accept. */
typedef struct {
    uint8_t bytes[32];
} cc_trust_stamp;

CC_MUST_USE bool cc_trust_stamp_take(const cc_broker *broker, cc_trust_stamp *out, cc_error *err);

#endif
