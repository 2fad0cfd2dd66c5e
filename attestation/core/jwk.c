#include "attestation/core/jwk.h"

#include "attestation/core/x509.h"
#include "common/base64.h"
#include "common/json_match.h"

json_t *cc_jwk_find(const json_t *set, const char *kid) {
    const json_t *keys = json_object_get(set, "keys");
    json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        json_t *key = json_array_get(keys, i);
        if (cc_json_is(json_object_get(key, "kid"), kid)) {
            if (found != NULL) {
                return NULL;
            }
            found = key;
        }
    }
    return found;
}

static bool expect(const json_t *jwk, const char *name, const char *value, cc_error *err) {
    return cc_json_is(json_object_get(jwk, name), value) ||
           CC_FAIL(err, CC_ERR_MALFORMED, "the key's %s is not %s", name, value);
}

static bool append_number(json_t *jwk, const char *name, cc_buffer *out, cc_error *err) {
    const char *text;
    return cc_json_unpack(jwk, "the key", err, "{s:s}", name, &text) &&
           cc_base64_decode(cc_bytes_of_text(text), name, out, err);
}

bool cc_jwk_rsa(json_t *jwk, EVP_PKEY **out, cc_error *err) {
    CC_AUTO(cc_buffer) modulus = {0};
    CC_AUTO(cc_buffer) exponent = {0};
    return expect(jwk, "kty", "RSA", err) && append_number(jwk, "n", &modulus, err) &&
           append_number(jwk, "e", &exponent, err) &&
           cc_key_from_rsa(cc_buffer_bytes(&modulus), cc_buffer_bytes(&exponent), out, err);
}

bool cc_jwk_p384(json_t *jwk, EVP_PKEY **out, cc_error *err) {
    CC_AUTO(cc_buffer) xy = {0};
    return expect(jwk, "kty", "EC", err) && expect(jwk, "crv", "P-384", err) &&
           append_number(jwk, "x", &xy, err) && append_number(jwk, "y", &xy, err) &&
           cc_key_from_point("P-384", cc_buffer_bytes(&xy), out, err);
}
