#include "host/broker/console/console.h"

#include <ctype.h>

#include "common/text.h"
#include "host/broker/api/routes.h"
#include "host/broker/console/login.h"
#include "host/broker/console/page.h"

#define WHAT "the configuration's \"console\""
#define SESSION_MINUTES 480
#define SESSION_MAX_MINUTES (7 * 24 * 60)

/* Less than an approver key reaches: above all, a session makes no key that would outlast it. */
static const char *const api_routes[][2] = {
    {"GET", "/whoami"},
    {"GET", "/v2/sandboxes"},
    {"GET", "/sandboxes/*/attestation"},
    {"DELETE", "/sandboxes/*"},
    {"GET", "/audit"},
    {"GET", "/approvals"},
    {"GET", "/approvals/*"},
    {"POST", "/approvals/*/approve"},
    {"POST", "/approvals/*/deny"},
    {"GET", "/stops"},
    {"POST", "/stops"},
    {"DELETE", "/stops/*"},
};

static const cc_route page_route = {"GET", "console page", cc_console_page, CC_ACCESS_ANYONE,
                                    CC_BODY_STREAMED};
static const cc_route session_routes[] = {
    {"POST", "/session", cc_console_log_in, CC_ACCESS_ANYONE, CC_BODY_STREAMED},
    {"DELETE", "/session", cc_console_log_out, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
};

static bool choose_host(cc_console *console, const char *host, const cc_endpoint *endpoint,
                        cc_error *err) {
    int domain_len = (int)strcspn(endpoint->domain, ":");
    if (host == NULL) {
        (void)snprintf(console->host, sizeof console->host, "console.%.*s", domain_len,
                       endpoint->domain);
    } else if (cc_endpoint_is_name(host) && !isdigit((unsigned char)host[0]) &&
               strcmp(host, "localhost") != 0 && !cc_console_is_private_host(host)) {
        CC_TEXT_COPY(console->host, host);
    } else {
        return CC_FAIL(err, CC_ERR_USAGE,
                       WHAT ": host is a DNS name of its own, in lower case, that does not begin "
                            "with a digit as a sandbox's does");
    }
    if (endpoint->listening) {
        (void)snprintf(console->url, sizeof console->url, "http%s://%s%s",
                       endpoint->tls == NULL ? "" : "s", console->host,
                       &endpoint->domain[domain_len]);
    }
    return true;
}

bool cc_console_new(json_t *settings, const cc_endpoint *endpoint, cc_console **out,
                    cc_error *err) {
    const char *host = NULL;
    int enabled = 1;
    int minutes = SESSION_MINUTES;
    if (!cc_json_unpack(settings, WHAT, err, "{s?b, s?s, s?i !}", "enabled", &enabled, "host",
                        &host, "session_minutes", &minutes)) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s", err->message);
    }
    if (minutes < 1 || minutes > SESSION_MAX_MINUTES) {
        return CC_FAIL(err, CC_ERR_USAGE, WHAT ": session_minutes is from 1 to %d",
                       SESSION_MAX_MINUTES);
    }
    CC_AUTO_FREE cc_console *console = malloc(sizeof *console);
    if (console == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *console = (cc_console){.enabled = enabled != 0, .session_ms = (int64_t)minutes * 60000};
    if (!choose_host(console, host, endpoint, err)) {
        return false;
    }
    *out = CC_MOVE(console);
    return true;
}

bool cc_console_is_private_host(const char *host) {
    cc_bytes rest = cc_bytes_of_text(host);
    return cc_bytes_take_prefix(&rest, cc_bytes_of_text(CC_CONSOLE_PRIVATE_PREFIX)) &&
           strcmp(host + strcspn(host, "."), CC_CONSOLE_PRIVATE_SUFFIX) == 0;
}

/* Behind a proxy that ends TLS, the page is https and the connection is not. */
static bool is_own_origin(const cc_exchange *exchange, const char *origin) {
    cc_bytes rest = cc_bytes_of_text(origin);
    return (cc_bytes_take_prefix(&rest, cc_bytes_of_text("https://")) ||
            (!exchange->secure && cc_bytes_take_prefix(&rest, cc_bytes_of_text("http://")))) &&
           cc_bytes_equal(rest, cc_bytes_of_text(cc_exchange_header(exchange, "Host")));
}

/* "same-site" is not enough: a sandbox's page may be on a sibling of this host. */
static bool check_origin(const cc_exchange *exchange, cc_error *err) {
    const char *origin = cc_exchange_header(exchange, "Origin");
    const char *site = cc_exchange_header(exchange, "Sec-Fetch-Site");
    return ((origin == NULL || is_own_origin(exchange, origin)) &&
            (site == NULL || strcmp(site, "same-origin") == 0)) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "the console takes no requests from other pages");
}

static bool find_api_route(cc_exchange *exchange, const cc_route **out, cc_error *err) {
    const cc_route *route = NULL;
    if (!cc_routes_find(exchange, false, &route, err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(api_routes); i++) {
        if (strcmp(api_routes[i][0], route->method) == 0 &&
            strcmp(api_routes[i][1], route->pattern) == 0) {
            *out = route;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_NOT_FOUND, "the console has no such route: use the API's address");
}

bool cc_console_route(cc_exchange *exchange, const cc_route **out, cc_error *err) {
    const cc_http_head *request = &exchange->request;
    if (!exchange->broker->console->enabled) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, CC_CONSOLE_OFF_TEXT);
    }
    if (!cc_reply_header(exchange, "Cross-Origin-Resource-Policy", "same-origin", err)) {
        return false;
    }
    if (cc_exchange_header(exchange, "E2b-Sandbox-Id") != NULL) {
        return CC_REFUSE(exchange, 421, err, "this host is the console's, and serves no sandbox");
    }
    if (strcmp(request->method, "GET") == 0 && cc_console_has_page(request->target)) {
        *out = &page_route;
        return true;
    }
    if (!check_origin(exchange, err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(session_routes); i++) {
        if (strcmp(request->method, session_routes[i].method) == 0 &&
            strcmp(request->target, session_routes[i].pattern) == 0) {
            *out = &session_routes[i];
            return true;
        }
    }
    return find_api_route(exchange, out, err);
}
