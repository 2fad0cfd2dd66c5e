/* Tells the user, on standard error, what kind of sandbox they got. */
#ifndef CC_HOST_CLI_REPORT_H
#define CC_HOST_CLI_REPORT_H

#include "host/cli/session.h"

void cc_report_simulated(void);

/* Always: a simulated TEE that `request` did not name, and the verdict's warnings.
 * If `verbose`: each check, the measurement, the host's protections, each secret. */
CC_MUST_USE bool cc_report_session(const cc_session *session, const json_t *request, bool verbose,
                                   cc_error *err);

/* The SNP launch digest or the TDX MRTD of an attestation record. */
const char *cc_report_measurement(const json_t *attestation);

#endif
