/* An HTTP request or response. A head must read back as it was written, and a body must mean the
 * same however it is split. */
#include <string.h>

#include "host/broker/http/body.h"
#include "tests/fuzz/fuzz.h"

static void require(bool holds) {
    if (!holds) {
        abort();
    }
}

static void rewrite(const cc_http_head *head, cc_http_kind kind) {
    cc_error err;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(cc_http_head) again = {0};
    bool whole = false;
    require(cc_http_head_format(head, &text, &err));
    cc_bytes in = cc_buffer_bytes(&text);
    if (text.len > CC_HTTP_HEAD_MAX || head->http_1_0) {
        return; /* It has grown, or may lack the Host that 1.1 needs. */
    }
    require(cc_http_head_take(&in, kind, &again, &whole, &err) && whole && in.len == 0 &&
            again.count == head->count && again.status == head->status);
    for (size_t i = 0; i < head->count; i++) {
        require(strcmp(again.fields[i].name, head->fields[i].name) == 0 &&
                strcmp(again.fields[i].value, head->fields[i].value) == 0);
    }
}

/* Offers `step` more bytes each time. On success `all` is what follows the body. */
static bool read_body(cc_http_body body, cc_bytes *all, size_t step, cc_buffer *content) {
    cc_error err;
    for (size_t offered = 0; !body.done;) {
        offered = offered + step < all->len ? offered + step : all->len;
        cc_bytes in = {all->data, offered};
        cc_bytes piece;
        if (!cc_http_body_take(&body, &in, offered == all->len, &piece, &err)) {
            return false;
        }
        require(cc_buffer_append(content, piece, &err) &&
                cc_read_skip(all, "the input", offered - in.len, &err));
        offered = in.len;
    }
    return true;
}

static void try_message(cc_bytes in, cc_http_kind kind) {
    cc_error err;
    CC_AUTO(cc_http_head) head = {0};
    CC_AUTO(cc_buffer) at_once = {0};
    CC_AUTO(cc_buffer) slowly = {0};
    cc_http_body body;
    bool whole = false;
    if (!cc_http_head_take(&in, kind, &head, &whole, &err) || !whole) {
        return;
    }
    rewrite(&head, kind);
    if (cc_http_body_begin(&head, kind == CC_HTTP_REQUEST ? NULL : "GET", &body, &err)) {
        cc_bytes rest = in;
        bool read = read_body(body, &in, in.len, &at_once);
        require(read == read_body(body, &rest, 3, &slowly));
        require(!read || (in.len == rest.len &&
                          cc_bytes_equal(cc_buffer_bytes(&at_once), cc_buffer_bytes(&slowly))));
    }
    cc_http_remove_hop_fields(&head);
    rewrite(&head, kind);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_message((cc_bytes){data, size}, CC_HTTP_REQUEST);
    try_message((cc_bytes){data, size}, CC_HTTP_RESPONSE);
    return 0;
}
