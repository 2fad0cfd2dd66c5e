/* Brings the workload to a halt in a state that CRIU can save. */
#ifndef CC_GUEST_CONTROL_SURVEY_H
#define CC_GUEST_CONTROL_SURVEY_H

#include "common/json.h"
#include "guest-init/workload.h"

/* Freezes it. `sockets` gets the inode numbers of those that lead to cc-init, starting with the
 * supervisor's for streams. After a failure it may be frozen too. */
CC_MUST_USE bool cc_survey_freeze(const cc_workload *workload, json_t **sockets, cc_error *err);

#endif
