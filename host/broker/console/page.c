#include "host/broker/console/page.h"

#define FOLDER "/page/"

/* Trusted Types without a policy make every attempt to parse a string as HTML an error. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const char *const names[] = {
#include "console_names.inc"
};

static const char *const files[CC_COUNT(names)] = {
#include "console_files.inc"
};

/* CC_COUNT(names) if there is none. */
static size_t find(const char *target) {
    const char *name = strcmp(target, "/") == 0                       ? "index.html"
                       : strncmp(target, FOLDER, strlen(FOLDER)) == 0 ? target + strlen(FOLDER)
                                                                      : "";
    size_t index = 0;
    while (index < CC_COUNT(names) && strcmp(names[index], name) != 0) {
        index++;
    }
    return index;
}

bool cc_console_has_page(const char *target) {
    return find(target) < CC_COUNT(names);
}

static const char *type_of(const char *name) {
    const char *extension = strrchr(name, '.');
    return strcmp(extension, ".html") == 0  ? "text/html; charset=utf-8"
           : strcmp(extension, ".css") == 0 ? "text/css; charset=utf-8"
           : strcmp(extension, ".js") == 0  ? "text/javascript; charset=utf-8"
                                            : "image/svg+xml";
}

/* The first two headers keep a sandbox's page, even of the same site, from holding a reference to
 * this one, and ask the browser not to share a process between them. */
bool cc_console_page(cc_exchange *exchange, cc_error *err) {
    size_t index = find(exchange->request.target);
    CC_AUTO(cc_buffer) body = {0};
    if (index == CC_COUNT(names)) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "the console has no such file");
    }
    exchange->reply.policy = POLICY;
    return cc_reply_header(exchange, "Cross-Origin-Opener-Policy", "same-origin", err) &&
           cc_reply_header(exchange, "Origin-Agent-Cluster", "?1", err) &&
           cc_reply_header(exchange, "Referrer-Policy", "same-origin", err) &&
           cc_buffer_append(&body, cc_bytes_of_text(files[index]), err) &&
           cc_reply_bytes(exchange, 200, type_of(names[index]), &body, err);
}
