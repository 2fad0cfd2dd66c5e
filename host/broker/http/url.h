/* Percent-encoding, and the fields of a query. */
#ifndef CC_BROKER_HTTP_URL_H
#define CC_BROKER_HTTP_URL_H

#include "common/json.h"

#define CC_URL_FIELDS_MAX 64

/* Appends the decoded bytes. A bad escape, or a NUL, is CC_ERR_MALFORMED. */
CC_MUST_USE bool cc_url_decode(cc_bytes text, bool plus_is_space, cc_buffer *out, cc_error *err);

/* Decodes "a=b&c=d" into an object of strings. A repeated name, or text that is not UTF-8, is
 * CC_ERR_MALFORMED. */
CC_MUST_USE bool cc_url_parse_query(const char *query, json_t **out, cc_error *err);

#endif
