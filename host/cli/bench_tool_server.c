#include "host/cli/bench_tool_server.h"

#include <string.h>

#define TIMEOUT_MS 600000
#define REPLY_SIZE 1024

bool cc_bench_read_message(cc_wire *wire, cc_http_kind kind, cc_http_head *head,
                           cc_mcp_message *message, cc_error *err) {
    cc_deadline deadline = cc_deadline_in(TIMEOUT_MS);
    CC_AUTO(cc_buffer) text = {0};
    cc_http_body body;
    if (!cc_http_head_read(wire, kind, deadline, head, err) ||
        !cc_http_body_begin(head, kind == CC_HTTP_REQUEST ? NULL : "POST", &body, err)) {
        return false;
    }
    for (cc_bytes piece; !body.done;) {
        if (!cc_http_body_read(&body, wire, deadline, &piece, err) ||
            !cc_buffer_append(&text, piece, err)) {
            return false;
        }
    }
    return cc_mcp_parse(cc_buffer_bytes(&text), message, err);
}

static json_t *result_for(const cc_mcp_message *request) {
    if (cc_mcp_is(request, "initialize")) {
        return cc_mcp_welcome(request, "bench", "");
    }
    if (cc_mcp_is(request, "tools/list")) {
        return json_pack("{s:[{s:s, s:{s:s, s:{s:{s:s}}, s:[s]}}]}", "tools", "name", "read",
                         "inputSchema", "type", "object", "properties", "path", "type", "string",
                         "required", "path");
    }
    char text[REPLY_SIZE + 1] = "";
    memset(text, 'x', REPLY_SIZE);
    return cc_mcp_tool_text(text, false);
}

static bool answer(cc_wire *wire, cc_error *err) {
    CC_AUTO(cc_http_head) head = {0};
    CC_AUTO(cc_mcp_message) request = {0};
    CC_AUTO(cc_buffer) body = {0};
    CC_AUTO(cc_buffer) reply = {0};
    if (!cc_bench_read_message(wire, CC_HTTP_REQUEST, &head, &request, err) ||
        strcmp(cc_http_get(&head, "Authorization") ?: "", "Bearer " CC_BENCH_TOOL_SECRET) != 0) {
        return false;
    }
    CC_AUTO(json_t) *response =
        request.id == NULL ? NULL : cc_mcp_result(request.id, result_for(&request));
    return (response == NULL || cc_json_dump(response, JSON_COMPACT, &body, err)) &&
           cc_buffer_printf(&reply, err,
                            "HTTP/1.1 %s\r\nContent-Type: application/json\r\n"
                            "Content-Length: %zu\r\n\r\n%s",
                            response == NULL ? "202 Accepted" : "200 OK", body.len,
                            cc_buffer_text(&body)) &&
           cc_wire_write(wire, cc_buffer_bytes(&reply), cc_deadline_in(TIMEOUT_MS), err);
}

static void *serve(void *argument) {
    const cc_bench_tool_server *server = argument;
    for (int fd; (fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        CC_AUTO(cc_wire) wire = {.fd = fd};
        cc_error ignored;
        while (answer(&wire, &ignored)) {
        }
    }
    return NULL;
}

bool cc_bench_tool_server_start(cc_bench_tool_server *server, cc_error *err) {
    server->address =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&server->address;
    socklen_t size = sizeof server->address;
    server->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (server->listener < 0 || bind(server->listener, address, size) != 0 ||
        listen(server->listener, CC_COUNT(server->threads)) != 0 ||
        getsockname(server->listener, address, &size) != 0) {
        return CC_FAIL_ERRNO(err, "cannot listen on the loopback address");
    }
    for (; server->count < CC_COUNT(server->threads); server->count++) {
        if (pthread_create(&server->threads[server->count], NULL, serve, server) != 0) {
            return CC_FAIL(err, CC_ERR_SYSTEM, "cannot start a thread");
        }
    }
    return true;
}

void cc_bench_tool_server_drop(cc_bench_tool_server *server) {
    (void)shutdown(server->listener, SHUT_RDWR);
    for (size_t i = 0; i < server->count; i++) {
        (void)pthread_join(server->threads[i], NULL);
    }
    cc_close(&server->listener);
}
