/* The head of an HTTP/1.1 request or response (RFC 9112), read strictly: whatever two parsers
 * might understand differently is refused. Bad syntax is CC_ERR_MALFORMED, and a head that is too
 * large CC_ERR_LIMIT. No error quotes the input. */
#ifndef CC_BROKER_HTTP_HEAD_H
#define CC_BROKER_HTTP_HEAD_H

#include "host/broker/http/wire.h"

#define CC_HTTP_HEAD_MAX ((size_t)32 << 10)
#define CC_HTTP_FIELDS_MAX 128
#define CC_HTTP_CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"

typedef struct {
    const char *name;
    const char *value; /* Trimmed, and with no control character but tab. */
} cc_http_field;

/* `CC_AUTO(cc_http_head) head = {0};` A parsed head owns its text. Text that is assigned to it
 * later is borrowed. */
typedef struct {
    const char *method; /* NULL in a response. */
    const char *target; /* Begins with '/', is printable ASCII, and is not decoded. */
    unsigned status;    /* 0 in a request. */
    bool http_1_0;
    size_t count;
    cc_http_field fields[CC_HTTP_FIELDS_MAX];
    cc_buffer text;
} cc_http_head;

typedef enum {
    CC_HTTP_REQUEST,
    CC_HTTP_RESPONSE
} cc_http_kind;

/* Leaves it empty. */
void cc_http_head_drop(cc_http_head *head);

/* Takes a head from the front of `in` if all of it is there, and says so in *whole. An HTTP/1.1
 * request has exactly one Host. `out` is empty before. */
CC_MUST_USE bool cc_http_head_take(cc_bytes *in, cc_http_kind kind, cc_http_head *out, bool *whole,
                                   cc_error *err);

/* The same from a connection. The deadline is for the whole head. */
CC_MUST_USE bool cc_http_head_read(cc_wire *wire, cc_http_kind kind, cc_deadline deadline,
                                   cc_http_head *out, cc_error *err);

/* Appends it as HTTP/1.1. Fails on a name or value that would not be read back as it is. */
CC_MUST_USE bool cc_http_head_format(const cc_http_head *head, cc_buffer *out, cc_error *err);

/* A reason phrase. Clients ignore it, but some insist on one. */
const char *cc_http_phrase(unsigned status);

/* Names, and the tokens of a comma-separated list, are compared without regard to case.
 * cc_http_get() returns the first value, or NULL. */
const char *cc_http_get(const cc_http_head *head, const char *name);
size_t cc_http_count(const cc_http_head *head, const char *name);
bool cc_http_lists(const cc_http_head *head, const char *name, const char *token);
void cc_http_remove(cc_http_head *head, const char *name);
CC_MUST_USE bool cc_http_add(cc_http_head *head, const char *name, const char *value,
                             cc_error *err);

/* Removes the fields that concern one connection (RFC 9110, 7.6.1), and Expect. Content-Length
 * stays. */
void cc_http_remove_hop_fields(cc_http_head *head);

/* Whether its Content-Type is that media type, with any parameters. */
bool cc_http_has_type(const cc_http_head *head, const char *type);

/* Whether the sender allows another message on its connection. */
bool cc_http_keeps_alive(const cc_http_head *head);

/* Whether it asks for, or agrees to, the WebSocket protocol. */
bool cc_http_is_websocket(const cc_http_head *head);

#endif
