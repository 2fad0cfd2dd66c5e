/* Where the body of an HTTP/1.1 message ends (RFC 9112, sections 6 and 7). */
#ifndef CC_BROKER_HTTP_BODY_H
#define CC_BROKER_HTTP_BODY_H

#include "host/broker/http/head.h"

typedef enum {
    CC_HTTP_SIZED,
    CC_HTTP_CHUNKED,
    CC_HTTP_UNTIL_CLOSE
} cc_http_framing;

/* The reader of one body. Chunk extensions and trailers are checked, and dropped. */
typedef struct {
    cc_http_framing framing;
    bool done;
    uint64_t left; /* Of a sized body, or of the current chunk. */
    enum {
        CC_HTTP_AT_SIZE,
        CC_HTTP_AT_DATA_END,
        CC_HTTP_AT_TRAILER
    } next_line;
    size_t trailer_len;
} cc_http_body;

/* Refuses a repeated or malformed length, a length beside a transfer coding, and any coding but
 * chunked. For a response, `method` is the request's; for a request it is NULL. */
CC_MUST_USE bool cc_http_body_begin(const cc_http_head *head, const char *method, cc_http_body *out,
                                    cc_error *err);

/* Consumes from `in` up to the end of the next piece of content. An empty piece means that the body
 * is done, or that more input is needed. `ended` says that none will come. */
CC_MUST_USE bool cc_http_body_take(cc_http_body *body, cc_bytes *in, bool ended, cc_bytes *piece,
                                   cc_error *err);

/* The same from what is pending on a connection, which the piece borrows until the next fill. */
CC_MUST_USE bool cc_http_body_next(cc_http_body *body, cc_wire *wire, cc_bytes *piece,
                                   cc_error *err);

/* The same, waiting for input. An empty piece is the end. */
CC_MUST_USE bool cc_http_body_read(cc_http_body *body, cc_wire *wire, cc_deadline deadline,
                                   cc_bytes *piece, cc_error *err);

/* Appends one chunk. An empty one is the last. */
CC_MUST_USE bool cc_http_chunk_append(cc_buffer *out, cc_bytes piece, cc_error *err);

#endif
