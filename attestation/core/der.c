#include "attestation/core/der.h"

#include <openssl/asn1.h>
#include <openssl/err.h>

bool cc_der_read_any(cc_bytes *in, const char *field, uint8_t *tag, cc_bytes *contents,
                     cc_error *err) {
    const uint8_t *after_header = in->data;
    long len = 0;
    int number = 0;
    int class = 0;
    /* Any other flag is an error or an indefinite length. */
    int flags = ASN1_get_object(&after_header, &len, &number, &class, (long)in->len);
    if ((flags & ~V_ASN1_CONSTRUCTED) != 0) {
        ERR_clear_error();
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is cut short or is not DER", field);
    }
    *tag = in->data[0];
    return cc_read_skip(in, field, (size_t)(after_header - in->data), err) &&
           cc_read_bytes(in, field, (size_t)len, contents, err);
}

bool cc_der_read(cc_bytes *in, const char *field, uint8_t tag, cc_bytes *contents, cc_error *err) {
    uint8_t found = 0;
    if (!cc_der_read_any(in, field, &found, contents, err) || found != tag) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is not a DER %s", field,
                       ASN1_tag2str(tag & V_ASN1_PRIMITIVE_TAG));
    }
    return true;
}
