/* Carries a request that the gate has admitted to a port of a sandbox. The server there is the
 * agent's: it gets none of our credentials, and its replies get no say over the API's origin. */
#include "common/channel/tls.h"
#include "common/io.h"
#include "host/broker/access/keys.h"
#include "host/broker/api/reply.h"
#include "host/broker/api/route.h"
#include "host/broker/http/relay.h"
#include "host/broker/ports/options.h"

#define DIAL_MS 30000
#define SILENCE_MS 3600000

typedef bool field_test(const cc_exchange *exchange, const cc_http_field *field);

static bool is_named(const cc_http_field *field, const char *name) {
    return strcasecmp(field->name, name) == 0;
}

/* One that opens more than the ports. */
static bool holds_key(const cc_exchange *exchange, const cc_http_field *field) {
    return cc_keys_occur_in(field->value) ||
           strstr(field->value, cc_sandbox_envd_token(exchange->sandbox)) != NULL;
}

/* By value too, since the guest's own server may want an X-API-Key or Authorization of its own. */
static bool is_ours(const cc_exchange *exchange, const cc_http_field *field) {
    return strncasecmp(field->name, "E2b-", strlen("E2b-")) == 0 ||
           is_named(field, "X-Forwarded-Host") || holds_key(exchange, field) ||
           strstr(field->value, cc_sandbox_traffic_token(exchange->sandbox)) != NULL;
}

/* Whether a cookie has a Domain attribute, and so would reach the API and other sandboxes. */
static bool is_wide_cookie(const char *cookie) {
    for (const char *at = strchr(cookie, ';'); at != NULL; at = strchr(at + 1, ';')) {
        if (strncasecmp(at + 1 + strspn(at + 1, " \t"), "Domain", strlen("Domain")) == 0) {
            return true;
        }
    }
    return false;
}

/* Whether every client reads a URL as a path on the host that it asked. */
static bool stays_on_host(const char *url) {
    return url[strcspn(url, ":/?#")] != ':' && strncmp(url, "//", 2) != 0 &&
           strpbrk(url, "\\\t") == NULL;
}

static bool oversteps(const cc_exchange *exchange, const cc_http_field *field) {
    static const char *const anywhere[] = {"Alt-Svc", "Clear-Site-Data",
                                           "Strict-Transport-Security"};
    static const char *const under_api[] = {
        "Cache-Control", "Content-Security-Policy", "NEL", "Report-To", "Service-Worker-Allowed",
        "Set-Cookie",    "X-Content-Type-Options"};
    bool found = is_named(field, "Set-Cookie") && is_wide_cookie(field->value);
    /* Clients take X-API-Key and X-Access-Token along to wherever they are sent. */
    found |= exchange->shows_key && is_named(field, "Location") && !stays_on_host(field->value);
    for (size_t i = 0; i < CC_COUNT(anywhere); i++) {
        found |= is_named(field, anywhere[i]);
    }
    for (size_t i = 0; !exchange->own_origin && i < CC_COUNT(under_api); i++) {
        found |= is_named(field, under_api[i]);
    }
    return found;
}

static void remove_fields(const cc_exchange *exchange, cc_http_head *head, field_test *unwanted) {
    size_t kept = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (!unwanted(exchange, &head->fields[i])) {
            head->fields[kept++] = head->fields[i];
        }
    }
    head->count = kept;
}

static bool edit_request(cc_exchange *exchange, const cc_buffer *mask, cc_error *err) {
    cc_http_head *request = &exchange->request;
    const char *given = cc_http_get(request, "Host");
    const char *host = given == NULL ? "localhost" : given;
    for (size_t i = 0; i < request->count; i++) {
        exchange->shows_key |= holds_key(exchange, &request->fields[i]);
    }
    remove_fields(exchange, request, is_ours);
    cc_http_remove(request, "Host");
    if (exchange->secure) {
        cc_http_remove(request, "X-Forwarded-Proto");
    }
    return cc_http_add(request, "Host", mask->len > 0 ? cc_buffer_text(mask) : host, err) &&
           (mask->len == 0 || cc_http_add(request, "X-Forwarded-Host", host, err)) &&
           (!exchange->secure || cc_http_add(request, "X-Forwarded-Proto", "https", err));
}

static bool edit_response(cc_relay *relay, cc_http_head *response, cc_error *err) {
    const cc_exchange *exchange = relay->context;
    remove_fields(exchange, response, oversteps);
    return exchange->own_origin ||
           (cc_http_add(response, "Cache-Control", "no-store", err) &&
            cc_http_add(response, "Content-Security-Policy", CC_INERT_POLICY, err) &&
            cc_http_add(response, "X-Content-Type-Options", "nosniff", err));
}

/* A client that has stopped reading must not outlast the sandbox. */
static bool check_sandbox(void *context, cc_error *err) {
    return cc_sandbox_check(((cc_exchange *)context)->sandbox, err);
}

static bool dial(cc_exchange *exchange, cc_wire *upstream, cc_deadline deadline, cc_error *err) {
    uint8_t port[2];
    uint8_t answer = CC_PORT_CLOSED;
    cc_store_be(port, sizeof port, exchange->port);
    if (!cc_sandbox_open(exchange->sandbox, CC_SERVICE_PORT, &upstream->fd, err) ||
        !cc_io_write_all(upstream->fd, CC_BYTES_OF(port), deadline, err) ||
        !cc_io_read_exact(upstream->fd, &answer, sizeof answer, deadline, err)) {
        return false;
    }
    if (answer == CC_PORT_BUSY) {
        return cc_reply_header(exchange, "Retry-After", "1", err) &&
               CC_REFUSE(exchange, 429, err, "a sandbox's ports take %d connections at once",
                         CC_PORT_CONNECTIONS_MAX);
    }
    return answer == CC_PORT_OPEN ||
           CC_REFUSE(exchange, 502, err, "The sandbox is running but port is not open");
}

/* No certificate is checked: the attested channel has said which guest this is. */
static bool start_tls(cc_wire *upstream, cc_deadline deadline, cc_error *err) {
    CC_AUTO(SSL_CTX) *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = context == NULL ? NULL : SSL_new(context);
    if (tls != NULL) {
        SSL_set_connect_state(tls);
    }
    return cc_wire_start_tls(upstream, tls, deadline, err);
}

static bool carry(cc_exchange *exchange, cc_wire *upstream, cc_error *err) {
    cc_relay relay = {.client = exchange->wire,
                      .upstream = upstream,
                      .request = &exchange->request,
                      .body = &exchange->reader,
                      .silence_ms = SILENCE_MS,
                      .on_response = edit_response,
                      .tick = check_sandbox,
                      .context = exchange};
    bool whole = cc_relay_run(&relay, err);
    exchange->reply.closes = !relay.client_reusable;
    if (relay.status != 0) {
        exchange->reply.status = relay.status;
        exchange->reply.progress = CC_REPLY_SENT;
    }
    return whole;
}

static bool forward(cc_exchange *exchange, cc_error *err) {
    const json_t *network = cc_sandbox_spec(exchange->sandbox)->network;
    CC_AUTO(cc_sandbox_use) use = {0};
    CC_AUTO(cc_wire) upstream = {.fd = -1};
    CC_AUTO(cc_buffer) mask = {0};
    if (!cc_sandbox_use_begin(exchange->sandbox, exchange->client, &use, err)) {
        return CC_REFUSE_GONE(exchange, err);
    }
    cc_deadline deadline = cc_deadline_in(DIAL_MS);
    if (cc_port_masked_host(network, exchange->port, &mask, err) &&
        edit_request(exchange, &mask, err) && dial(exchange, &upstream, deadline, err) &&
        (!cc_port_speaks_tls(network, exchange->port) || start_tls(&upstream, deadline, err)) &&
        carry(exchange, &upstream, err)) {
        return true;
    }
    if (exchange->refusal != 0 || err->code == CC_ERR_MALFORMED) {
        return false;
    }
    return cc_sandbox_check(exchange->sandbox, err)
               ? CC_REFUSE(exchange, 502, err, "The sandbox's port gave no reply: %s", err->message)
               : CC_REFUSE_GONE(exchange, err);
}

const cc_route cc_port_route = {"*", "guest port", forward, CC_ACCESS_SANDBOX, CC_BODY_STREAMED};
