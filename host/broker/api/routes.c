#include "host/broker/api/routes.h"

#include <signal.h>
#include <string.h>

#include "host/broker/api/route.h"

#define RPC "/process.Process/"
#define NAME_SIZE 256

static bool health(cc_exchange *exchange, cc_error *err) {
    return cc_reply_json(exchange, MHD_HTTP_OK, json_pack("{s:s}", "version", CC_VERSION), err);
}

static bool stop(cc_exchange *exchange, cc_error *err) {
    return kill(getpid(), SIGTERM) == 0 ? cc_reply_nothing(exchange, err)
                                        : CC_FAIL_ERRNO(err, "cannot stop");
}

static const cc_route routes[] = {
    {"GET", "/health", health},
    {"POST", "/broker/stop", stop},
    {"POST", "/sandboxes", cc_route_create},
    {"POST", "/v2/sandboxes", cc_route_create},
    {"DELETE", "/sandboxes/*", cc_route_kill},
    {"GET", "/sandboxes/*/attestation", cc_route_attestation},
    {"GET", "/sandboxes/*/guest-log", cc_route_guest_log},
    {"POST", RPC "Start", cc_route_start},
    {"POST", RPC "SendInput", cc_route_send_input},
    {"POST", RPC "CloseStdin", cc_route_close_stdin},
    {"POST", RPC "SendSignal", cc_route_send_signal},
    {"POST", RPC "Update", cc_route_update},
    {"POST", "/secrets", cc_route_secret_set},
    {"GET", "/secrets", cc_route_secret_list},
    {"GET", "/secrets/*", cc_route_secret_get},
    {"DELETE", "/secrets/*", cc_route_secret_remove},
    {"GET", "/releases", cc_route_release_list},
    {"POST", "/releases", cc_route_release_add},
    {"POST", "/releases/*/retire", cc_route_release_retire},
    {"POST", "/releases/*/enrol", cc_route_release_enrol},
    {0},
};

static const cc_route *const tables[] = {routes,           cc_access_routes,  cc_audit_routes,
                                         cc_envd_routes,   cc_image_routes,   cc_kbs_routes,
                                         cc_policy_routes, cc_snapshot_routes};

/* A * stands for one whole segment, which is copied to `name`. */
static bool matches(const char *pattern, const char *path, char name[NAME_SIZE]) {
    size_t fixed = strcspn(pattern, "*");
    if (pattern[fixed] == '\0' || strncmp(pattern, path, fixed) != 0) {
        return pattern[fixed] == '\0' && strcmp(pattern, path) == 0;
    }
    size_t len = strcspn(path + fixed, "/");
    (void)snprintf(name, NAME_SIZE, "%.*s", (int)len, path + fixed);
    return len > 0 && len < NAME_SIZE && strcmp(pattern + fixed + 1, path + fixed + len) == 0;
}

static const cc_route *find(const char *method, const char *path, char name[NAME_SIZE]) {
    for (size_t i = 0; i < CC_COUNT(tables); i++) {
        for (const cc_route *route = tables[i]; route->method != NULL; route++) {
            if (strcmp(route->method, method) == 0 && matches(route->pattern, path, name)) {
                return route;
            }
        }
    }
    return NULL;
}

void cc_routes_fail(cc_exchange *exchange, const char *path, const cc_error *cause) {
    unsigned status = cc_http_status(cause->code);
    json_t *body = strncmp(path, RPC, strlen(RPC)) == 0
                       ? cc_connect_error(cause)
                       : json_pack("{s:i, s:s}", "code", (int)status, "message", cause->message);
    cc_error err;
    if (!cc_reply_json(exchange, status, body, &err)) {
        cc_broker_log("cannot reply: %s", err.message);
    }
}

void cc_routes_serve(cc_exchange *exchange, const char *method, const char *path) {
    cc_error err = {CC_ERR_NOT_FOUND, "there is no such route"};
    char name[NAME_SIZE] = "";
    exchange->name = name;
    const cc_route *route = find(method, path, name);
    bool served = route != NULL && route->handler(exchange, &err);
    exchange->name = NULL;
    if (!served) {
        cc_routes_fail(exchange, path, &err);
    }
}
