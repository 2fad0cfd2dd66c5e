/* Base64 (RFC 4648), through OpenSSL. */
#ifndef CC_COMMON_BASE64_H
#define CC_COMMON_BASE64_H

#include "common/buffer.h"

/* Append the standard form with padding, or the URL-safe form without. */
CC_MUST_USE bool cc_base64_encode(cc_bytes bytes, cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_base64url_encode(cc_bytes bytes, cc_buffer *out, cc_error *err);

/* Appends the decoded bytes. Takes either alphabet, with or without padding; no white space. */
CC_MUST_USE bool cc_base64_decode(cc_bytes text, const char *field, cc_buffer *out, cc_error *err);

#endif
