/* The outcome of one fetch, and its form on disk (docs/collateral.md). */
#ifndef CC_ATTESTATION_SERVICES_RECORD_H
#define CC_ATTESTATION_SERVICES_RECORD_H

#include "attestation/services/http.h"

#define CC_RECORD_MAX (CC_HTTP_BODY_MAX + CC_HTTP_HEADERS_MAX + 8192)

/* `CC_AUTO(cc_record) record = {0};`. Times are milliseconds since 1970. */
typedef struct {
    int64_t at_ms;
    int64_t retry_at_ms; /* The server asked to be left alone until then. */
    bool failed;         /* There is an `error` and no reply. */
    cc_error error;      /* CC_ERR_NOT_FOUND or CC_ERR_UNAVAILABLE. */
    cc_buffer body;
    cc_buffer chain;
} cc_record;

void cc_record_drop(cc_record *record);

CC_MUST_USE bool cc_record_encode(const cc_record *record, const char *url, cc_buffer *out,
                                  cc_error *err);

/* Fails if the bytes are damaged, of another version, or for another URL. Replaces *out. */
CC_MUST_USE bool cc_record_decode(cc_bytes bytes, const char *url, cc_record *out, cc_error *err);

#endif
