/* Tells the user, on standard error, what kind of sandbox they got. */
#ifndef CC_HOST_CLI_REPORT_H
#define CC_HOST_CLI_REPORT_H

#include "common/json.h"

/* Always: the verdict's warnings, and secrets that were not released.
 * If `verbose`: each check, the measurement, the host's protections, each secret. */
void cc_report_sandbox(const json_t *handle, const json_t *attestation, bool verbose);

/* The SNP launch digest or the TDX MRTD of an attestation record. */
const char *cc_report_measurement(const json_t *attestation);

#endif
