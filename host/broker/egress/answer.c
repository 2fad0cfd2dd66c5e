#include "host/broker/egress/answer.h"

#include <stdio.h>
#include <string.h>

#include "common/json.h"

#define SPEAKER "cc-sandbox: "
#define JSON_TYPE "application/json"
#define GIT_PUSH_TYPE "application/x-git-receive-pack-result"
#define WRITE_TIMEOUT_MS 30000

unsigned cc_answer_status(const cc_error *cause) {
    switch (cause->code) {
    case CC_ERR_MALFORMED:
    case CC_ERR_USAGE:
        return 400;
    case CC_ERR_UNTRUSTED:
    case CC_ERR_NOT_FOUND:
    case CC_ERR_LIMIT: /* Not 429, which clients would retry. */
        return 403;
    case CC_ERR_CONFLICT:
        return 409;
    case CC_ERR_TIMEOUT:
        return 504;
    default:
        return 502;
    }
}

bool cc_answer_is_denial(const cc_error *cause) {
    return cc_answer_status(cause) < 500;
}

static void say(cc_wire *client, const cc_buffer *text) {
    cc_error ignored;
    if (!cc_wire_write(client, cc_buffer_bytes(text), cc_deadline_in(WRITE_TIMEOUT_MS), &ignored)) {
        client->ended = true; /* There is nobody to wait for. */
    }
}

/* git shows no HTTP error's body when it pushes, and goes on to say "Everything up-to-date". It
 * does show a fatal error on side band 3 of a 200: gitprotocol-pack(5). */
static const char *choose_type(const cc_http_head *request, unsigned status) {
    const char *accept = cc_http_get(request, "Accept") ?: "";
    if (status == 403 && strcmp(accept, GIT_PUSH_TYPE) == 0) {
        return GIT_PUSH_TYPE;
    }
    return strstr(accept, "json") != NULL ? JSON_TYPE : "text/plain; charset=utf-8";
}

/* npm shows the member "error", and most APIs' clients "message". */
static bool format_body(const char *type, const char *text, cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    if (strcmp(type, JSON_TYPE) == 0) {
        return cc_json_pack(&body, err, "{ss+ ss+}", "error", SPEAKER, text, "message", SPEAKER,
                            text) &&
               cc_json_dump(body, JSON_COMPACT, out, err);
    }
    return (strcmp(type, GIT_PUSH_TYPE) != 0 ||
            cc_buffer_printf(out, err, "%04zx\3", strlen("0000\3" SPEAKER "\n") + strlen(text))) &&
           cc_buffer_printf(out, err, SPEAKER "%s\n", text);
}

void cc_answer_http(cc_wire *client, const cc_http_head *request, unsigned status, unsigned wait_s,
                    const char *text) {
    const char *type = choose_type(request, status);
    bool bodiless = request->method != NULL && strcmp(request->method, "HEAD") == 0;
    CC_AUTO(cc_buffer) body = {0};
    CC_AUTO(cc_buffer) message = {0};
    cc_error err;
    if (!format_body(type, text, &body, &err)) {
        return;
    }
    char length[24];
    char wait[24];
    (void)snprintf(wait, sizeof wait, "%u", wait_s);
    (void)snprintf(length, sizeof length, "%zu", body.len);
    cc_http_head head = {.status = strcmp(type, GIT_PUSH_TYPE) == 0 ? 200 : status,
                         .count = 4,
                         .fields = {{"Server", "cc-sandbox"},
                                    {"Content-Type", type},
                                    {"Content-Length", length},
                                    {"Connection", "close"}}};
    if ((wait_s == 0 || cc_http_add(&head, "Retry-After", wait, &err)) &&
        cc_http_head_format(&head, &message, &err) &&
        (bodiless || cc_buffer_append(&message, cc_buffer_bytes(&body), &err))) {
        say(client, &message);
    }
}

void cc_answer_line(cc_wire *client, const char *text) {
    CC_AUTO(cc_buffer) line = {0};
    cc_error err;
    if (cc_buffer_printf(&line, &err, SPEAKER "%s\r\n", text)) {
        say(client, &line);
    }
}
