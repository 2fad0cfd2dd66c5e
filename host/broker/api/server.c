#include "host/broker/api/server.h"

#include "host/broker/api/routes.h"
#include "host/home/home.h"

#define CONNECTIONS_MAX 512U
#define CONNECTION_MEMORY ((size_t)256 << 10) /* Holds the request's head, and data in transit. */
#define SILENCE_TIMEOUT_S 60U
#define BODY_MAX ((size_t)2 << 20)

struct cc_server {
    const cc_api *api;
    struct MHD_Daemon *daemon;
    pthread_mutex_t lock; /* For the rest. */
    size_t connections;
    cc_deadline last_active;
    bool retired;
};

typedef struct {
    bool admitted;
    int socket;
    cc_sandbox *attached;
} client;

typedef struct {
    cc_buffer body;
    bool too_large;
} upload;

/* Returns whether the server is still serving. */
static bool count_connection(cc_server *server, bool opened) {
    (void)pthread_mutex_lock(&server->lock);
    server->connections = opened ? server->connections + 1 : server->connections - 1;
    server->last_active = cc_deadline_in(0);
    bool serving = !server->retired;
    (void)pthread_mutex_unlock(&server->lock);
    return serving;
}

bool cc_server_retire_if_idle(cc_server *server, int64_t idle_ms) {
    (void)pthread_mutex_lock(&server->lock);
    bool idle =
        server->connections == 0 && cc_deadline_in(0).at_ms - server->last_active.at_ms >= idle_ms;
    server->retired = idle;
    (void)pthread_mutex_unlock(&server->lock);
    return idle;
}

static void on_connection(void *server, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event) {
    bool opened = event == MHD_CONNECTION_NOTIFY_STARTED;
    bool serving = count_connection(server, opened);
    client *self = opened ? calloc(1, sizeof *self) : *context;
    *context = opened ? self : NULL;
    if (self == NULL) {
        return;
    }
    if (opened) {
        self->socket =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        self->admitted = serving && cc_home_peer_is_owner(self->socket);
        return;
    }
    if (self->attached != NULL) {
        cc_sandbox_end(self->attached, "the client that it was attached to went away");
        cc_sandbox_release(self->attached);
    }
    free(self);
}

static void on_request_end(void *unused, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode why) {
    (void)unused;
    (void)connection;
    (void)why;
    upload *self = CC_MOVE(*context);
    if (self != NULL) {
        cc_buffer_drop(&self->body);
        free(self);
    }
}

static enum MHD_Result answer(const cc_api *api, struct MHD_Connection *connection, client *peer,
                              const char *method, const char *path, const upload *request) {
    cc_exchange exchange = {.api = api,
                            .connection = connection,
                            .client = peer->socket,
                            .attached = &peer->attached,
                            .body = cc_buffer_bytes(&request->body)};
    if (request->too_large) {
        cc_error err;
        cc_error_set(&err, CC_ERR_USAGE, "a request's body is at most %zu bytes", BODY_MAX);
        cc_routes_fail(&exchange, path, &err);
    } else {
        cc_routes_serve(&exchange, method, path);
    }
    if (exchange.response == NULL) {
        return MHD_NO;
    }
    enum MHD_Result queued = MHD_queue_response(connection, exchange.status, exchange.response);
    MHD_destroy_response(exchange.response);
    return queued;
}

/* Called once for the head, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *piece, size_t *piece_len, void **request_context) {
    (void)version;
    const cc_server *server = context;
    client *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    upload *request = *request_context;
    if (peer == NULL || !peer->admitted) {
        return MHD_NO;
    }
    if (request == NULL) {
        *request_context = calloc(1, sizeof *request);
        return *request_context == NULL ? MHD_NO : MHD_YES;
    }
    if (*piece_len == 0) {
        return answer(server->api, connection, peer, method, path, request);
    }
    cc_error ignored;
    cc_bytes bytes = {(const uint8_t *)piece, *piece_len};
    *piece_len = 0;
    request->too_large |= request->body.len + bytes.len > BODY_MAX;
    return request->too_large || cc_buffer_append(&request->body, bytes, &ignored) ? MHD_YES
                                                                                   : MHD_NO;
}

bool cc_server_start(const cc_api *api, int listener, cc_server **out, cc_error *err) {
    CC_AUTO_CLOSE int owned = listener;
    CC_AUTO(cc_server) *server = calloc(1, sizeof *server);
    if (server == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *server = (cc_server){
        .api = api, .lock = PTHREAD_MUTEX_INITIALIZER, .last_active = cc_deadline_in(0)};
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
        0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, CC_MOVE_FD(owned),
        MHD_OPTION_STRICT_FOR_CLIENT, 1,
        MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_TIMEOUT_S,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL,
        MHD_OPTION_END);
    /* clang-format on */
    if (server->daemon == NULL) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "cannot start the HTTP server");
    }
    *out = CC_MOVE(server);
    return true;
}

void cc_server_free(cc_server *server) {
    if (server != NULL && server->daemon != NULL) {
        MHD_stop_daemon(server->daemon);
    }
    free(server);
}
