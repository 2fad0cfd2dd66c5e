/* The pieces of HTTP's grammar that heads and chunked bodies share. */
#ifndef CC_BROKER_HTTP_SYNTAX_H
#define CC_BROKER_HTTP_SYNTAX_H

#include "common/bytes.h"

/* Takes a line and its CRLF from `in` if all of it is there, and says so in *whole. A control
 * character other than tab, such as a CR or LF alone, fails as soon as it is seen. */
CC_MUST_USE bool cc_http_take_line(cc_bytes *in, cc_bytes *line, bool *whole, cc_error *err);

/* Takes what comes before the first `separator`, or everything, and drops the separator. */
cc_bytes cc_http_take_until(cc_bytes *in, char separator);

/* Without spaces and tabs at either end. */
cc_bytes cc_http_trim(cc_bytes text);

/* A method or a field's name (RFC 9110, 5.6.2), and a field's value (5.5). */
bool cc_http_is_token(cc_bytes text);
bool cc_http_is_value(cc_bytes text);

#endif
