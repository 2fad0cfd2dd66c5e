/* Takes secret values out of an HTTP response, and sees to it that they would be visible. No I/O.
 */
#ifndef CC_BROKER_EGRESS_REPLY_H
#define CC_BROKER_EGRESS_REPLY_H

#define ZLIB_CONST
#include <zlib.h>

#include "host/broker/egress/websocket.h"
#include "host/broker/http/head.h"

/* `CC_AUTO(cc_reply_filter) filter = {0};` Then tell its redactor what to hide. */
typedef struct {
    cc_redactor redactor;
    bool allows_ranges;
    enum {
        CC_CONTENT_PLAIN,
        CC_CONTENT_COMPRESSED,
        CC_CONTENT_WEBSOCKET,
    } content;
    z_stream inflater; /* In use once it has a state. */
    bool within_member;
    cc_websocket socket;
} cc_reply_filter;

void cc_reply_filter_drop(cc_reply_filter *filter);

/* Edits a request so that it asks for no coding that we cannot undo, and for no range, in which a
 * value could come back a piece at a time. */
CC_MUST_USE bool cc_reply_filter_request(const cc_reply_filter *filter, cc_http_head *request,
                                         cc_error *err);

/* Edits a parsed response's head. Refuses one whose content could not be searched. */
CC_MUST_USE bool cc_reply_filter_head(cc_reply_filter *filter, cc_http_head *response,
                                      cc_error *err);

/* Consumes some of `piece`, and appends at most about 1 MiB. An empty piece is the end. */
CC_MUST_USE bool cc_reply_filter_content(cc_reply_filter *filter, cc_bytes *piece, cc_buffer *out,
                                         cc_error *err);

#endif
