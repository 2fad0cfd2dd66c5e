/* Azure's instance metadata service. It is the host's: nothing from it is trusted. */
#ifndef CC_ATTESTATION_ATTEST_IMDS_H
#define CC_ATTESTATION_ATTEST_IMDS_H

#include "attestation/collect/collect.h"
#include "attestation/services/http.h"

#define CC_IMDS_DEFAULT_URL "http://169.254.169.254"

/* Each fills an empty `out`: the PEM of this chip's VCEK, then of its issuers; a quote for a
 * TDREPORT, which must hold `report_data`. Whatever the service does wrong is CC_ERR_UNAVAILABLE.
 */
CC_MUST_USE bool cc_imds_vcek(const cc_base_url *imds, cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_imds_td_quote(const cc_base_url *imds, cc_bytes tdreport,
                                  const uint8_t report_data[CC_COLLECT_DATA_SIZE], cc_buffer *out,
                                  cc_error *err);

#endif
