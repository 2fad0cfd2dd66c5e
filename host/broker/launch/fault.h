/* selftest's faults: each does to a launch what a hostile host could, so that the refusal can be
 * seen on real hardware. They change what is booted or answered, never what is accepted. */
#ifndef CC_BROKER_FAULT_H
#define CC_BROKER_FAULT_H

#include "host/broker/launch/blueprint.h"
#include "host/broker/launch/opening.h"

/* Alters the copy of the description that the launcher gets. An altered file is left open in
 * *file, and `paths` then names it. */
CC_MUST_USE bool cc_fault_alter_vm(cc_fault fault, cc_vm *vm, cc_path *paths, int *file,
                                   cc_error *err);

/* Makes the answer look stale, relayed, or second to another guest's. */
CC_MUST_USE bool cc_fault_alter_answer(cc_fault fault, const cc_broker *broker,
                                       const cc_blueprint *blueprint, cc_answer *answer,
                                       cc_error *err);

#endif
