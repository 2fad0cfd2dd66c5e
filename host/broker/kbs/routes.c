/* The three steps of the KBS protocol. No caller has a key: evidence is its credential. */
#include <sys/socket.h>

#include "attestation/kbs/protocol.h"
#include "host/broker/api/route.h"
#include "host/broker/kbs/evidence.h"
#include "host/broker/kbs/kbs.h"
#include "host/broker/kbs/resource.h"
#include "host/broker/kbs/session.h"
#include "host/broker/policy/address.h"

#define AUTH_BODY_MAX ((size_t)4 << 10)
#define ATTEST_BODY_MAX ((size_t)1 << 20)
#define IPV6_SITE_BYTES 8
#define ERROR_TYPE "https://github.com/confidential-containers/kbs/errors/"

/* One IPv6 site has a whole /64. */
static void name_peer(int client, char out[INET6_ADDRSTRLEN]) {
    struct sockaddr_storage peer = {0};
    socklen_t len = sizeof peer;
    cc_address address = {0};
    if (getpeername(client, (struct sockaddr *)&peer, &len) == 0 &&
        cc_address_of_socket((struct sockaddr *)&peer, &address) &&
        strchr(cc_address_format(&address, out), ':') != NULL) {
        memset(address.bytes + IPV6_SITE_BYTES, 0, sizeof address.bytes - IPV6_SITE_BYTES);
    }
    (void)cc_address_format(&address, out);
}

static bool admit(cc_exchange *exchange, cc_error *err) {
    cc_kbs *kbs = exchange->broker->kbs;
    if (!kbs->enabled) {
        return CC_FAIL(
            err, CC_ERR_NOT_FOUND,
            "this broker's KBS is off: set \"kbs\": {\"enabled\": true} in " CC_CONFIG_NAME);
    }
    char peer[INET6_ADDRSTRLEN];
    name_peer(exchange->client, peer);
    unsigned wait_s =
        cc_rates_spend(&kbs->rates, peer, (uint64_t)kbs->requests_per_minute, cc_monotonic_ns());
    return wait_s == 0 ||
           CC_FAIL(err, CC_ERR_LIMIT, "too many requests from this address: try in %u s", wait_s);
}

/* The protocol's error has `type` and `detail`, and the API's `code` and `message`. A client
 * attests again on a 401, so `untrusted` is 403 where that would not help. */
static bool refuse(cc_exchange *exchange, unsigned untrusted, cc_error *err) {
    static const struct {
        unsigned status;
        const char *type;
    } answers[] = {
        [CC_ERR_INTERNAL] = {500, "Internal"},        [CC_ERR_USAGE] = {400, "InvalidRequest"},
        [CC_ERR_MALFORMED] = {400, "InvalidRequest"}, [CC_ERR_UNTRUSTED] = {0, "Refused"},
        [CC_ERR_SYSTEM] = {500, "Internal"},          [CC_ERR_UNAVAILABLE] = {503, "Unavailable"},
        [CC_ERR_TIMEOUT] = {503, "Unavailable"},      [CC_ERR_NOT_FOUND] = {404, "NotFound"},
        [CC_ERR_CONFLICT] = {409, "Conflict"},        [CC_ERR_LIMIT] = {429, "Limit"}};
    unsigned status = exchange->refusal ?: answers[err->code].status ?: untrusted;
    if (status == 500) {
        cc_broker_log("the KBS failed: %s", err->message);
    }
    const char *detail = status == 500 ? "the broker failed: see its log" : err->message;
    return cc_reply_json(exchange, status,
                         json_pack("{s:s+, s:s, s:i, s:s}", "type", ERROR_TYPE,
                                   answers[err->code].type, "detail", detail, "code", (int)status,
                                   "message", detail),
                         err);
}

/* From a bearer token, or else the cookie. */
static bool read_ticket(const cc_exchange *exchange, json_t **ticket, cc_error *err) {
    cc_bytes text = cc_bytes_of_text(cc_exchange_header(exchange, "Authorization") ?: "");
    if (!cc_bytes_take_prefix(&text, cc_bytes_of_text("Bearer "))) {
        const char *at = cc_exchange_header(exchange, "Cookie") ?: "";
        do {
            at += strspn(at, "; ");
            text = (cc_bytes){(const uint8_t *)at, strcspn(at, ";")};
            at += text.len;
        } while (!cc_bytes_take_prefix(&text, cc_bytes_of_text(CC_KBS_COOKIE "=")) && *at != '\0');
    }
    return cc_kbs_ticket_read(&exchange->broker->state, text, time(NULL), ticket, err);
}

static bool read_body(cc_exchange *exchange, size_t max, json_t **body, cc_error *err) {
    return cc_exchange_buffer(exchange, max, err) && cc_exchange_json(exchange, body, err);
}

static bool challenge(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    if (!read_body(exchange, AUTH_BODY_MAX, &body, err)) {
        return false;
    }
    if (strcmp(cc_json_text(body, "version"), CC_KBS_VERSION) != 0) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "this broker speaks version " CC_KBS_VERSION " alone");
    }
    if (cc_kbs_kind(cc_json_text(body, "tee")) == NULL) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "tee must be snp, tdx, az-snp-vtpm or az-tdx-vtpm");
    }
    CC_AUTO(json_t) *ticket = NULL;
    CC_AUTO(cc_buffer) cookie = {0};
    return cc_kbs_ticket_new(cc_json_text(body, "tee"), time(NULL), &ticket, err) &&
           cc_buffer_printf(&cookie, err, CC_KBS_COOKIE "=") &&
           cc_kbs_ticket_write(&exchange->broker->state, ticket, &cookie, err) &&
           cc_buffer_printf(&cookie, err, "; Path=/; Max-Age=%d; HttpOnly", CC_KBS_SESSION_S) &&
           cc_reply_header(exchange, "Set-Cookie", cc_buffer_text(&cookie), err) &&
           cc_reply_json(
               exchange, 200,
               json_pack("{s:s, s:{}}", "nonce", cc_json_text(ticket, "nonce"), "extra-params"),
               err);
}

static bool auth(cc_exchange *exchange, cc_error *err) {
    return (admit(exchange, err) && challenge(exchange, err)) || refuse(exchange, 401, err);
}

static bool attest(cc_exchange *exchange, cc_error *err) {
    const cc_state *state = &exchange->broker->state;
    CC_AUTO(json_t) *ticket = NULL;
    CC_AUTO(json_t) *body = NULL;
    CC_AUTO(json_t) *session = NULL;
    CC_AUTO(cc_buffer) token = {0};
    if (!admit(exchange, err) || !read_ticket(exchange, &ticket, err) ||
        !read_body(exchange, ATTEST_BODY_MAX, &body, err) ||
        !cc_kbs_judge(exchange->broker, ticket, body, &session, err) ||
        !cc_kbs_session_add(state, ticket, session, time(NULL), err) ||
        !cc_kbs_ticket_write(state, ticket, &token, err)) {
        return refuse(exchange, 401, err);
    }
    return cc_reply_json(exchange, 200, json_pack("{s:s}", "token", cc_buffer_text(&token)), err);
}

static bool resource(cc_exchange *exchange, cc_error *err) {
    const cc_state *state = &exchange->broker->state;
    CC_AUTO(json_t) *ticket = NULL;
    CC_AUTO(json_t) *session = NULL;
    if (!admit(exchange, err) || !read_ticket(exchange, &ticket, err) ||
        !cc_kbs_session_find(state, ticket, &session, err)) {
        return refuse(exchange, 401, err);
    }
    cc_kbs_path path = {exchange->parameters[0], exchange->parameters[1], exchange->parameters[2]};
    json_t *jwe = NULL;
    return cc_kbs_release(state, session, &path, &jwe, err) ? cc_reply_json(exchange, 200, jwe, err)
                                                            : refuse(exchange, 403, err);
}

const cc_route cc_kbs_routes[] = {
    {"POST", "/kbs/v0/auth", auth, CC_ACCESS_ANYONE, CC_BODY_STREAMED},
    {"POST", "/kbs/v0/attest", attest, CC_ACCESS_ANYONE, CC_BODY_STREAMED},
    {"GET", "/kbs/v0/resource/*/*/*", resource, CC_ACCESS_ANYONE, CC_BODY_STREAMED},
    {0},
};
