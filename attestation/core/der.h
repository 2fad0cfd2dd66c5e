/* Walking DER (X.690) that OpenSSL has no type for, such as the vendors' X.509 extensions. */
#ifndef CC_ATTESTATION_DER_H
#define CC_ATTESTATION_DER_H

#include "common/buffer.h"

/* A tag here is a value's first byte, so it has the class and the form too. */
#define CC_DER_OCTET_STRING 0x04
#define CC_DER_OID 0x06
#define CC_DER_SEQUENCE 0x30

/* Consumes the next value, which must have a definite length. `contents` borrows from `in`. */
CC_MUST_USE bool cc_der_read_any(cc_bytes *in, const char *field, uint8_t *tag, cc_bytes *contents,
                                 cc_error *err);

/* The same for a value that must have `tag`, one of those above. */
CC_MUST_USE bool cc_der_read(cc_bytes *in, const char *field, uint8_t tag, cc_bytes *contents,
                             cc_error *err);

#endif
