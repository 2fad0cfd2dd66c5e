/* The input is read as a TD quote, and as the SGX extension of a PCK certificate. */
#include "attestation/tdx/tdx_pck.h"
#include "attestation/tdx/tdx_quote.h"
#include "tests/fuzz/fuzz.h"

/* What is judged must be exactly what is signed. */
static void check_body(const cc_tdx_quote *quote) {
    cc_error err;
    CC_AUTO(cc_buffer) written = {0};
    CC_AUTO(json_t) *claims = json_object();
    cc_bytes signed_body;
    if (!cc_tdx_body_write(&quote->body, &written, &err) ||
        !cc_read_at(quote->signed_bytes, "body", quote->signed_bytes.len - written.len, written.len,
                    &signed_body, &err) ||
        !cc_bytes_equal(signed_body, cc_buffer_bytes(&written)) ||
        !cc_tdx_body_describe(&quote->body, claims, &err)) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_bytes input = {data, size};
    cc_error err;
    cc_tdx_quote quote;
    bool detected = cc_tdx_quote_detect(input);
    if (cc_tdx_quote_parse(input, &quote, &err)) {
        if (!detected) {
            abort();
        }
        check_body(&quote);
    }
    cc_tdx_pck pck;
    if (!cc_tdx_pck_parse(input, &pck, &err) && err.code != CC_ERR_MALFORMED) {
        abort();
    }
    return 0;
}
