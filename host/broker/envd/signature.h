/* E2B's signed URLs, which let whoever has one read or write one path. */
#ifndef CC_BROKER_ENVD_SIGNATURE_H
#define CC_BROKER_ENVD_SIGNATURE_H

#include "host/broker/api/exchange.h"

/* For a request without a sandbox: sets exchange->sandbox to the one whose token signed the query
 * for `operation` ("read" or "write"), or refuses it. */
CC_MUST_USE bool cc_signature_admit(cc_exchange *exchange, const char *operation, cc_error *err);

/* Whether a sandbox of this broker's signed such a query. It admits nothing. */
bool cc_signature_has_signer(const cc_broker *broker, const json_t *query, const char *operation);

#endif
