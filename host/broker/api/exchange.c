#include "host/broker/api/exchange.h"

/* Never 502 or 503, which clients retry: a refused guest must not be launched again unasked. */
static const struct {
    unsigned status;
    const char *connect_code;
} errors[] = {
    [CC_ERR_INTERNAL] = {500, "internal"},
    [CC_ERR_USAGE] = {400, "invalid_argument"},
    [CC_ERR_MALFORMED] = {400, "invalid_argument"},
    [CC_ERR_UNTRUSTED] = {403, "permission_denied"},
    [CC_ERR_SYSTEM] = {500, "internal"},
    [CC_ERR_UNAVAILABLE] = {500, "unavailable"},
    [CC_ERR_TIMEOUT] = {500, "deadline_exceeded"},
    [CC_ERR_NOT_FOUND] = {404, "not_found"},
    [CC_ERR_CONFLICT] = {409, "aborted"},
    [CC_ERR_LIMIT] = {429, "resource_exhausted"},
};

unsigned cc_http_status(cc_code code) {
    return errors[code].status;
}

json_t *cc_connect_error(const cc_error *cause) {
    return json_pack("{s:s, s:s}", "code", errors[cause->code].connect_code, "message",
                     cause->message);
}

const char *cc_exchange_header(const cc_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

bool cc_exchange_json(const cc_exchange *exchange, json_t **out, cc_error *err) {
    return cc_json_parse(exchange->body, "the request", out, err);
}

bool cc_reply(cc_exchange *exchange, unsigned status, const char *type,
              struct MHD_Response *response, cc_error *err) {
    if (response == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (type != NULL) {
        (void)MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    }
    exchange->status = status;
    exchange->response = response;
    return true;
}

bool cc_reply_bytes(cc_exchange *exchange, unsigned status, const char *type, cc_buffer *body,
                    cc_error *err) {
    return cc_reply(exchange, status, type,
                    MHD_create_response_from_buffer(body->len, body->data, MHD_RESPMEM_MUST_COPY),
                    err);
}

bool cc_reply_json(cc_exchange *exchange, unsigned status, json_t *json, cc_error *err) {
    CC_AUTO(json_t) *owned = json;
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_dump(owned, JSON_COMPACT, &text, err) &&
           cc_reply_bytes(exchange, status, "application/json", &text, err);
}

bool cc_reply_nothing(cc_exchange *exchange, cc_error *err) {
    return cc_reply_bytes(exchange, MHD_HTTP_NO_CONTENT, NULL, &(cc_buffer){0}, err);
}
