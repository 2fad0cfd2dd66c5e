/* An HTTP request that is repeated, with back-off, until it is answered with 200. */
#ifndef CC_ATTESTATION_SERVICES_RETRY_H
#define CC_ATTESTATION_SERVICES_RETRY_H

#include "attestation/services/http.h"
#include "common/clock.h"

#define CC_RETRY_TRIES 4
#define CC_RETRY_AFTER_MAX_S 600

/* Repeats after 429, 5xx, a broken connection and a time-out, but begins no pause that would pass
 * the deadline. Fails with CC_ERR_NOT_FOUND if the server has no such thing, and otherwise with
 * CC_ERR_UNAVAILABLE. *out is the last response either way, with Retry-After capped as above. */
CC_MUST_USE bool cc_retry_send(const cc_http_request *request, int tries, cc_deadline deadline,
                               cc_http_response *out, cc_error *err);

/* A signal does not cut it short. */
void cc_retry_pause(int64_t duration_ms);

#endif
