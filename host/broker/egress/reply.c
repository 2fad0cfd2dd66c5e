#include "host/broker/egress/reply.h"

#include <string.h>

#define INPUT_STEP 1024 /* Deflate expands at most 1032 times. */
#define OUTPUT_STEP ((size_t)64 << 10)
#define ANY_HEADER 32 /* Added to the window's bits: zlib's header or gzip's. */
#define SWITCHING_PROTOCOLS 101
#define PARTIAL_CONTENT 206

void cc_reply_filter_drop(cc_reply_filter *filter) {
    (void)inflateEnd(&filter->inflater);
    cc_websocket_drop(&filter->socket);
    cc_redactor_drop(&filter->redactor);
}

bool cc_reply_filter_request(const cc_reply_filter *filter, cc_http_head *request, cc_error *err) {
    bool takes_gzip = cc_http_lists(request, "Accept-Encoding", "gzip");
    cc_http_remove(request, "Accept-Encoding");
    cc_http_remove(request, "Accept-Charset");
    cc_http_remove(request, "Sec-WebSocket-Extensions");
    if (!filter->allows_ranges) {
        cc_http_remove(request, "Range");
        cc_http_remove(request, "Request-Range");
        cc_http_remove(request, "If-Range");
    }
    return cc_http_add(request, "Accept-Encoding", takes_gzip ? "gzip" : "identity", err);
}

static bool choose_content(cc_reply_filter *filter, cc_http_head *response, cc_error *err) {
    const char *coding = cc_http_get(response, "Content-Encoding");
    if (response->status == SWITCHING_PROTOCOLS) {
        filter->content = CC_CONTENT_WEBSOCKET;
        return true;
    }
    bool single = cc_http_count(response, "Content-Encoding") == 1;
    if (coding == NULL || (single && (*coding == '\0' || strcasecmp(coding, "identity") == 0))) {
        return true;
    }
    if (!single || (strcasecmp(coding, "gzip") != 0 && strcasecmp(coding, "x-gzip") != 0 &&
                    strcasecmp(coding, "deflate") != 0)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the server's reply has a content coding that was not asked for, and "
                       "cannot be searched for secrets");
    }
    filter->content = CC_CONTENT_COMPRESSED;
    cc_http_remove(response, "Content-Encoding");
    /* With no content, the length is all that says where the reply ends. */
    const char *length = cc_http_get(response, "Content-Length");
    if (length != NULL && length[strspn(length, "0")] != '\0') {
        cc_http_remove(response, "Content-Length");
    }
    return true;
}

bool cc_reply_filter_head(cc_reply_filter *filter, cc_http_head *response, cc_error *err) {
    if (!filter->allows_ranges) {
        if (response->status == PARTIAL_CONTENT) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED,
                           "the server sent part of a document, which could be part of a secret; "
                           "ask for all of it");
        }
        cc_http_remove(response, "Accept-Ranges");
    }
    if (!choose_content(filter, response, err)) {
        return false;
    }
    /* A session would be a credential that the workload can read. */
    cc_http_remove(response, "Set-Cookie");
    cc_redactor_mask(&filter->redactor, response->text.data, response->text.len);
    return true;
}

/* Some servers send "deflate" without the zlib header that RFC 9110 asks for. */
static bool start_inflater(z_stream *inflater, uint8_t first, cc_error *err) {
    bool has_header = first == 0x1f || (first & 0x8f) == Z_DEFLATED;
    return inflateInit2(inflater, has_header ? MAX_WBITS + ANY_HEADER : -MAX_WBITS) == Z_OK ||
           CC_FAIL_MEMORY(err);
}

static bool inflate_all(cc_reply_filter *filter, cc_bytes input, cc_buffer *out, cc_error *err) {
    z_stream *inflater = &filter->inflater;
    if (inflater->state == NULL && !start_inflater(inflater, input.data[0], err)) {
        return false;
    }
    inflater->next_in = input.data;
    inflater->avail_in = (uInt)input.len;
    do {
        if (!cc_buffer_reserve(out, OUTPUT_STEP, err)) {
            return false;
        }
        inflater->next_out = out->data + out->len;
        inflater->avail_out = OUTPUT_STEP;
        int status = inflate(inflater, Z_SYNC_FLUSH);
        cc_buffer_set_len(out, out->len + OUTPUT_STEP - inflater->avail_out);
        filter->within_member = status != Z_STREAM_END;
        if (status == Z_STREAM_END) {
            (void)inflateReset(inflater); /* Another gzip member may follow. */
        } else if (status != Z_OK && status != Z_BUF_ERROR) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the server's compressed reply is damaged");
        }
    } while (inflater->avail_in > 0 || (filter->within_member && inflater->avail_out == 0));
    return true;
}

static bool feed_compressed(cc_reply_filter *filter, cc_bytes *piece, cc_buffer *out,
                            cc_error *err) {
    CC_AUTO(cc_buffer) plain = {0};
    while (piece->len > 0 && plain.len < OUTPUT_STEP) {
        cc_bytes input;
        if (!cc_read_bytes(piece, "content", piece->len < INPUT_STEP ? piece->len : INPUT_STEP,
                           &input, err) ||
            !inflate_all(filter, input, &plain, err)) {
            return false;
        }
    }
    return plain.len == 0 || cc_redactor_feed(&filter->redactor, cc_buffer_bytes(&plain), out, err);
}

bool cc_reply_filter_content(cc_reply_filter *filter, cc_bytes *piece, cc_buffer *out,
                             cc_error *err) {
    if (filter->content == CC_CONTENT_COMPRESSED && piece->len > 0) {
        return feed_compressed(filter, piece, out, err);
    }
    if (filter->within_member) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the server's compressed reply ends early");
    }
    cc_bytes all = *piece;
    *piece = (cc_bytes){0};
    return filter->content == CC_CONTENT_WEBSOCKET
               ? cc_websocket_feed(&filter->socket, &filter->redactor, all, out, err)
               : cc_redactor_feed(&filter->redactor, all, out, err);
}
