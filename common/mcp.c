#include "common/mcp.h"

#include <string.h>

#include "common/json_match.h"

void cc_mcp_message_drop(cc_mcp_message *message) {
    json_decref(message->root);
    *message = (cc_mcp_message){0};
}

static bool is_id(const json_t *value) {
    return json_is_integer(value) ||
           (json_is_string(value) && json_string_length(value) <= CC_MCP_ID_MAX);
}

static bool is_well_formed(const cc_mcp_message *message) {
    if (!cc_json_is(json_object_get(message->root, "jsonrpc"), "2.0") ||
        (message->id != NULL && !is_id(message->id))) {
        return false;
    }
    if (message->kind != CC_MCP_RESPONSE) {
        return message->method != NULL && message->result == NULL && message->error == NULL &&
               (message->params == NULL || json_is_object(message->params));
    }
    return message->result == NULL
               ? json_is_object(message->error)
               : json_is_object(message->result) && message->error == NULL && message->id != NULL;
}

bool cc_mcp_parse(cc_bytes text, cc_mcp_message *out, cc_error *err) {
    CC_AUTO(json_t) *root = NULL;
    if (!cc_json_parse(text, "the message", &root, err)) {
        return false;
    }
    const json_t *method = json_object_get(root, "method");
    cc_mcp_message message = {.root = root,
                              .id = json_object_get(root, "id"),
                              .method = json_string_value(method),
                              .params = json_object_get(root, "params"),
                              .result = json_object_get(root, "result"),
                              .error = json_object_get(root, "error")};
    message.kind = method == NULL       ? CC_MCP_RESPONSE
                   : message.id == NULL ? CC_MCP_NOTIFICATION
                                        : CC_MCP_REQUEST;
    if (message.kind == CC_MCP_RESPONSE && json_is_null(message.id)) {
        message.id = NULL;
    }
    if (!is_well_formed(&message)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "expected one JSON-RPC 2.0 request, notification or response, not a batch");
    }
    message.root = CC_MOVE(root);
    *out = message;
    return true;
}

bool cc_mcp_is(const cc_mcp_message *message, const char *method) {
    return message->method != NULL && strcmp(message->method, method) == 0;
}

json_t *cc_mcp_progress_token(const cc_mcp_message *request) {
    json_t *token = json_object_get(json_object_get(request->params, "_meta"), "progressToken");
    return is_id(token) ? token : NULL;
}

json_t *cc_mcp_request(json_int_t id, const char *method, json_t *params) {
    return json_pack("{s:s, s:I, s:s, s:o*}", "jsonrpc", "2.0", "id", id, "method", method,
                     "params", params);
}

json_t *cc_mcp_notification(const char *method, json_t *params) {
    return json_pack("{s:s, s:s, s:o*}", "jsonrpc", "2.0", "method", method, "params", params);
}

json_t *cc_mcp_result(json_t *id, json_t *result) {
    return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *cc_mcp_error(json_t *id, int code, const char *text) {
    return json_pack("{s:s, s:O*, s:{s:i, s:s}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", text);
}

json_t *cc_mcp_tool_text(const char *text, bool is_error) {
    return json_pack("{s:[{s:s, s:s}], s:b}", "content", "type", "text", "text", text, "isError",
                     is_error);
}

const char *cc_mcp_version(const char *version) {
    static const char *const known[] = {CC_MCP_VERSION, "2025-06-18", "2025-03-26", "2024-11-05"};
    for (size_t i = 0; version != NULL && i < CC_COUNT(known); i++) {
        if (strcmp(version, known[i]) == 0) {
            return known[i];
        }
    }
    return NULL;
}

json_t *cc_mcp_welcome(const cc_mcp_message *request, const char *name, const char *instructions) {
    const char *version = cc_mcp_version(cc_json_text(request->params, "protocolVersion"));
    return json_pack("{s:s, s:{s:{}}, s:{s:s, s:s}, s:s}", "protocolVersion",
                     version ?: CC_MCP_VERSION, "capabilities", "tools", "serverInfo", "name", name,
                     "version", CC_VERSION, "instructions", instructions);
}

bool cc_mcp_take_line(cc_bytes *in, cc_bytes *line) {
    const uint8_t *end = in->len == 0 ? NULL : memchr(in->data, '\n', in->len);
    cc_error ignored;
    return end != NULL && cc_read_bytes(in, "a line", (size_t)(end - in->data), line, &ignored) &&
           cc_read_skip(in, "its end", 1, &ignored);
}

bool cc_mcp_append_line(cc_buffer *out, const json_t *message, cc_error *err) {
    return cc_json_dump(message, JSON_COMPACT, out, err) &&
           cc_buffer_append(out, cc_bytes_of_text("\n"), err);
}
