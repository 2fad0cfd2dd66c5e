#include "common/openssl.h"

#include <openssl/err.h>
#include <openssl/rand.h>

void cc_error_set_openssl(cc_error *err, cc_code code, const char *what) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    cc_error_set(err, code, "%s%s%s", what, reason == NULL ? "" : ": ",
                 reason == NULL ? "" : reason);
    ERR_clear_error();
}

bool cc_digest(const EVP_MD *algorithm, cc_bytes bytes, uint8_t *out, cc_error *err) {
    return EVP_Digest(bytes.data, bytes.len, out, NULL, algorithm, NULL) == 1 ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot compute a digest");
}

bool cc_random(uint8_t *out, size_t len, cc_error *err) {
    return RAND_bytes_ex(NULL, out, len, 0) == 1 ||
           CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot get random bytes");
}
