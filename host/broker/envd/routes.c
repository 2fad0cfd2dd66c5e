/* The routes of E2B's envd, which the broker serves for every sandbox. */
#include "host/broker/api/route.h"
#include "host/broker/envd/methods.h"
#include "host/broker/envd/signature.h"

#define HANDLER(name, kind)                                                                        \
    static bool serve_##name(cc_exchange *exchange, cc_error *err) {                               \
        return cc_rpc_serve(exchange, kind, cc_envd_##name, err);                                  \
    }

HANDLER(start, CC_RPC_SERVER_STREAM)
HANDLER(connect, CC_RPC_SERVER_STREAM)
HANDLER(list, CC_RPC_UNARY)
HANDLER(send_input, CC_RPC_UNARY)
HANDLER(stream_input, CC_RPC_CLIENT_STREAM)
HANDLER(close_stdin, CC_RPC_UNARY)
HANDLER(send_signal, CC_RPC_UNARY)
HANDLER(update, CC_RPC_UNARY)
HANDLER(stat, CC_RPC_UNARY)
HANDLER(list_dir, CC_RPC_UNARY)
HANDLER(make_dir, CC_RPC_UNARY)
HANDLER(move, CC_RPC_UNARY)
HANDLER(remove, CC_RPC_UNARY)
HANDLER(watch_dir, CC_RPC_SERVER_STREAM)
HANDLER(create_watcher, CC_RPC_UNARY)
HANDLER(get_watcher_events, CC_RPC_UNARY)
HANDLER(remove_watcher, CC_RPC_UNARY)

static bool serve_download(cc_exchange *exchange, cc_error *err) {
    return (exchange->sandbox != NULL || cc_signature_admit(exchange, "read", err)) &&
           cc_rpc_serve(exchange, CC_RPC_PLAIN, cc_envd_download, err);
}

static bool serve_upload(cc_exchange *exchange, cc_error *err) {
    return (exchange->sandbox != NULL || cc_signature_admit(exchange, "write", err)) &&
           cc_rpc_serve(exchange, CC_RPC_PLAIN, cc_envd_upload, err);
}

static bool answer_health(cc_rpc *rpc, cc_error *err) {
    return cc_sandbox_check(rpc->exchange->sandbox, err) && cc_reply_nothing(rpc->exchange, err);
}

static bool serve_health(cc_exchange *exchange, cc_error *err) {
    return cc_rpc_serve(exchange, CC_RPC_PLAIN, answer_health, err);
}

#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"

const cc_route cc_envd_routes[] = {
    {"POST", PROCESS "Start", serve_start, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", PROCESS "Connect", serve_connect, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", PROCESS "List", serve_list, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", PROCESS "SendInput", serve_send_input, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", PROCESS "StreamInput", serve_stream_input, CC_ACCESS_SANDBOX, CC_BODY_STREAMED},
    {"POST", PROCESS "CloseStdin", serve_close_stdin, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", PROCESS "SendSignal", serve_send_signal, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", PROCESS "Update", serve_update, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "Stat", serve_stat, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "ListDir", serve_list_dir, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "MakeDir", serve_make_dir, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "Move", serve_move, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "Remove", serve_remove, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "WatchDir", serve_watch_dir, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "CreateWatcher", serve_create_watcher, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "GetWatcherEvents", serve_get_watcher_events, CC_ACCESS_SANDBOX,
     CC_BODY_BUFFERED},
    {"POST", FILESYSTEM "RemoveWatcher", serve_remove_watcher, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {"GET", "/files", serve_download, CC_ACCESS_SIGNED, CC_BODY_BUFFERED},
    {"POST", "/files", serve_upload, CC_ACCESS_SIGNED, CC_BODY_STREAMED},
    {"GET", "/health", serve_health, CC_ACCESS_SANDBOX, CC_BODY_BUFFERED},
    {0},
};
