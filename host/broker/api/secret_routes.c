/* Storing and listing secrets. No route gives a value back. */
#include <string.h>

#include "host/broker/api/route.h"
#include "host/broker/state/secrets.h"

static bool route_secret_set(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    cc_secret_entry entry = {0};
    const char *mode = "inject";
    if (!cc_exchange_json(exchange, &body, err) ||
        !cc_json_unpack(body, "the secret", err, "{s:s, s:s, s?{s?s, s?o !} !}", "name",
                        &entry.name, "value", &entry.value, "cc", "mode", &mode, "hosts",
                        &entry.hosts)) {
        return false;
    }
    entry.release = strcmp(mode, "release") == 0;
    if (!entry.release && strcmp(mode, "inject") != 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "a secret's mode is inject or release");
    }
    json_t *description = NULL;
    return cc_secrets_set(&exchange->broker->state, &entry, &description, err) &&
           cc_reply_json(exchange, 201, description, err);
}

static bool route_secret_get(cc_exchange *exchange, cc_error *err) {
    json_t *description = NULL;
    return cc_secrets_describe(&exchange->broker->state, exchange->name, &description, err) &&
           cc_reply_json(exchange, 200, description, err);
}

static bool route_secret_list(cc_exchange *exchange, cc_error *err) {
    json_t *descriptions = NULL;
    return cc_secrets_list(&exchange->broker->state, &descriptions, err) &&
           cc_reply_json(exchange, 200, descriptions, err);
}

static bool route_secret_remove(cc_exchange *exchange, cc_error *err) {
    return cc_secrets_remove(&exchange->broker->state, exchange->name, err) &&
           cc_reply_nothing(exchange, err);
}

const cc_route cc_secret_routes[] = {
    {"POST", "/secrets", route_secret_set, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"GET", "/secrets", route_secret_list, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"GET", "/secrets/*", route_secret_get, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"DELETE", "/secrets/*", route_secret_remove, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {0},
};
