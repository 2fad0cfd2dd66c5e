/* What a launch's evidence must say, worked out by the broker alone: from its owner's policy, the
 * release's files and the launch id. Nothing in it is learnt from a host or a report. */
#ifndef CC_BROKER_EXPECTATION_H
#define CC_BROKER_EXPECTATION_H

#include "host/broker/launch/blueprint.h"

/* `CC_AUTO(cc_expectation) expected = {0};` also owns a failed one. */
typedef struct {
    cc_policy *policy; /* Lacks only the report data, which depends on the connection. */
    bool simulated;    /* Whether the owner asked for a simulated TEE. */
    bool lacks_rtmr0;  /* Real TDX with no value enrolled: nothing can be accepted. */
    const char *release;
    const char *host_data_hex;
    char shape[CC_SHAPE_SIZE];
} cc_expectation;

/* It borrows from `blueprint`. */
CC_MUST_USE bool cc_expectation_make(cc_expectation *expected, const cc_broker *broker,
                                     const cc_spec *spec, const cc_blueprint *blueprint,
                                     cc_error *err);
void cc_expectation_drop(cc_expectation *expected);

#endif
