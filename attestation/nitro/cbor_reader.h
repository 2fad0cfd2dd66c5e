/* Reads CBOR (RFC 8949) an item at a time with libcbor's streaming decoder.
 *
 * cbor_load() is not used: it allocates whatever size an array declares, and accepts duplicate
 * keys. Nothing here allocates. Strings are views of the input, so chunked ones are refused. */
#ifndef CC_ATTESTATION_NITRO_CBOR_READER_H
#define CC_ATTESTATION_NITRO_CBOR_READER_H

#include "common/bytes.h"

#define CC_CBOR_MAX_DEPTH 8

typedef enum {
    CC_CBOR_OTHER, /* A float, a boolean or `undefined`. */
    CC_CBOR_UNSIGNED,
    CC_CBOR_NEGATIVE,
    CC_CBOR_BYTES,
    CC_CBOR_TEXT,
    CC_CBOR_ARRAY,
    CC_CBOR_MAP,
    CC_CBOR_NULL,
} cc_cbor_type;

/* The contents of an array or map follow it in the input. */
typedef struct {
    cc_cbor_type type;
    uint64_t number; /* The integer (-1 - number if negative), or the elements or pairs left. */
    bool indefinite; /* An array or map that ends with a break instead of having a count. */
    cc_bytes bytes;  /* A string. Text is not checked to be UTF-8. */
} cc_cbor_item;

/* Reads the next item, which must be of `type`. Tags are refused. */
CC_MUST_USE bool cc_cbor_read(cc_bytes *in, const char *field, cc_cbor_type type, cc_cbor_item *out,
                              cc_error *err);

/* Consumes the next item if it is null, and says whether it was. */
bool cc_cbor_take_null(cc_bytes *in);

/* Says whether another element or pair of `container` follows, and counts it off. */
bool cc_cbor_more(cc_bytes *in, cc_cbor_item *container);

/* Consumes the next item with all that it contains. Deeper nesting than the above is CC_ERR_LIMIT.
 */
CC_MUST_USE bool cc_cbor_skip(cc_bytes *in, const char *field, cc_error *err);

#endif
