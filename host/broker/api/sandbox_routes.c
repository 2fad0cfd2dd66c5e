/* Creating, inspecting and killing sandboxes. */
#include "common/io.h"
#include "host/broker/api/route.h"
#include "host/broker/sandbox/call.h"
#include "host/broker/sandbox/environment.h"

#define KILLED "the sandbox was killed"

static bool bring_up(cc_exchange *exchange, cc_sandbox *sandbox, cc_error *err) {
    const cc_spec *spec = cc_sandbox_spec(sandbox);
    if (spec->attached && *exchange->attached != NULL) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "this connection has an attached sandbox already");
    }
    json_t *secrets = NULL;
    if (!cc_await(cc_sandbox_settled_fd(sandbox), exchange->client, CC_NEVER, err) ||
        !cc_sandbox_check(sandbox, err) ||
        !cc_environment_deliver(exchange->api->broker, sandbox, exchange->client, &secrets, err)) {
        return false;
    }
    if (spec->attached) {
        *exchange->attached = cc_sandbox_retain(sandbox);
    }
    return cc_reply_json(exchange, 201,
                         json_pack("{s:s, s:s, s:{s:b, s:o}}", "sandboxID", cc_sandbox_id(sandbox),
                                   "templateID", spec->image, "cc", "simulated",
                                   cc_tee_is_simulated(spec->tee), "secrets", secrets),
                         err);
}

/* Returns when the VM is gone, or the client is. */
static bool kill_and_wait(cc_exchange *exchange, cc_sandbox *sandbox, const char *cause,
                          cc_error *err) {
    cc_sandbox_end(sandbox, cause);
    return cc_await(cc_sandbox_ended_fd(sandbox), exchange->client, CC_NEVER, err);
}

static bool route_create(cc_exchange *exchange, cc_error *err) {
    const cc_api *api = exchange->api;
    CC_AUTO(json_t) *body = NULL;
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    if (!cc_exchange_json(exchange, &body, err) ||
        !cc_registry_start(api->registry, api->broker, body, api->default_tee, &sandbox, err)) {
        return false;
    }
    if (bring_up(exchange, sandbox, err)) {
        return true;
    }
    cc_error ignored;
    (void)kill_and_wait(exchange, sandbox, err->message, &ignored);
    return false;
}

static bool route_kill(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    return cc_registry_find(exchange->api->registry, exchange->name, &sandbox, err) &&
           kill_and_wait(exchange, sandbox, KILLED, err) && cc_reply_nothing(exchange, err);
}

static bool route_attestation(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    CC_AUTO(cc_buffer) record = {0};
    return cc_registry_find(exchange->api->registry, exchange->name, &sandbox, err) &&
           cc_sandbox_attestation(sandbox, &record, err) &&
           cc_reply_bytes(exchange, 200, "application/json", &record, err);
}

static bool route_guest_log(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    CC_AUTO_CLOSE int stream = -1;
    CC_AUTO(cc_buffer) log = {0};
    return cc_registry_find(exchange->api->registry, exchange->name, &sandbox, err) &&
           cc_sandbox_open(sandbox, CC_SERVICE_LOG, &stream, err) &&
           cc_io_read_all(stream, CC_GUEST_LOG_MAX, cc_deadline_in(CC_CALL_TIMEOUT_MS), &log,
                          err) &&
           cc_sandbox_check(sandbox, err) &&
           (log.len > 0 || CC_FAIL(err, CC_ERR_UNAVAILABLE, "the guest gave no log")) &&
           cc_reply_bytes(exchange, 200, "application/octet-stream", &log, err);
}

const cc_route cc_sandbox_routes[] = {
    {"POST", "/sandboxes", route_create, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"POST", "/v2/sandboxes", route_create, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"DELETE", "/sandboxes/*", route_kill, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"GET", "/sandboxes/*/attestation", route_attestation, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"GET", "/sandboxes/*/guest-log", route_guest_log, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {0},
};
