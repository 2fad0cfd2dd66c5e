/* An MCP server on the loopback address, with one tool, for `bench gateway`. */
#ifndef CC_HOST_CLI_BENCH_TOOL_SERVER_H
#define CC_HOST_CLI_BENCH_TOOL_SERVER_H

#include <netinet/in.h>
#include <pthread.h>

#include "common/mcp.h"
#include "host/broker/http/body.h"

#define CC_BENCH_TOOL_SECRET "sk-0123456789abcdef0123456789abcdef01234567"

/* `CC_AUTO(cc_bench_tool_server) server = {.listener = -1};` Close its clients before it goes. */
typedef struct {
    int listener;
    struct sockaddr_in address;
    pthread_t threads[3]; /* Each serves one connection at a time. */
    size_t count;
} cc_bench_tool_server;

/* It answers only requests that have the secret as their bearer token. */
CC_MUST_USE bool cc_bench_tool_server_start(cc_bench_tool_server *server, cc_error *err);
void cc_bench_tool_server_drop(cc_bench_tool_server *server);

/* Reads an HTTP request or response that holds a message. */
CC_MUST_USE bool cc_bench_read_message(cc_wire *wire, cc_http_kind kind, cc_http_head *head,
                                       cc_mcp_message *message, cc_error *err);

#endif
