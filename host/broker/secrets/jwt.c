#include "host/broker/secrets/jwt.h"

#include <jose/jose.h>

#include "host/broker/secrets/values.h"

bool cc_jwt_sign(const json_t *jwk, const char *algorithm, const json_t *claims, cc_buffer *out,
                 cc_error *err) {
    CC_AUTO(json_t) *jws = NULL;
    CC_AUTO(json_t) *signature = NULL;
    return cc_json_pack(&jws, err, "{s:o}", "payload", jose_b64_enc_dump(claims)) &&
           cc_json_pack(&signature, err, "{s:{s:s, s:s}}", "protected", "alg", algorithm, "typ",
                        "JWT") &&
           (jose_jws_sig(NULL, jws, signature, jwk) ||
            CC_FAIL(err, CC_ERR_INTERNAL, "cannot sign a token with %s", algorithm)) &&
           cc_buffer_printf(out, err, "%s.%s.%s", cc_json_text(jws, "protected"),
                            cc_json_text(jws, "payload"), cc_json_text(jws, "signature"));
}
