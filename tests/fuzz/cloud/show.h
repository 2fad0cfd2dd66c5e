#ifndef CC_TESTS_FUZZ_CLOUD_SHOW_H
#define CC_TESTS_FUZZ_CLOUD_SHOW_H

#include "attestation/core/format.h"
#include "tests/fuzz/fuzz.h"

/* Decodes evidence that the format claims. Bad input must be called that, and nothing else. */
static inline void fuzz_show(const cc_format *format, const cc_evidence *evidence) {
    cc_error err;
    const char *kind;
    CC_AUTO(json_t) *claims = NULL;
    if (format->detect(evidence) && !format->show(evidence, &kind, &claims, &err) &&
        err.code != CC_ERR_MALFORMED && err.code != CC_ERR_LIMIT) {
        abort();
    }
}

#endif
