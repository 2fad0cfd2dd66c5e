/* Bytes as people and other tools hold them. */
#ifndef CC_ATTESTATION_ENCODING_H
#define CC_ATTESTATION_ENCODING_H

#include "common/json.h"

/* Appends what `input` spells if it is hex (with or without 0x) or base64 of either alphabet, with
 * any white space and byte order mark, in UTF-8 or UTF-16. Other text is appended as UTF-8, and
 * anything else as it is. */
CC_MUST_USE bool cc_decode_input(cc_bytes input, cc_buffer *out, cc_error *err);

/* Appends the bytes that a JSON value holds: a string as for cc_decode_input(), or an array of
 * numbers up to 255. Anything else, NULL included, is CC_ERR_MALFORMED. */
CC_MUST_USE bool cc_decode_json_bytes(const json_t *value, const char *field, cc_buffer *out,
                                      cc_error *err);

/* Whether text begins like a JSON object or array. */
bool cc_looks_like_json(cc_bytes text);

#endif
