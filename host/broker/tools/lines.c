#include "host/broker/tools/lines.h"

#include <sys/param.h>

#define CONNECT_TIMEOUT_MS 10000 /* For each address. */
#define CONNECT_ATTEMPTS 3
#define IDLE_MS 50000 /* Load balancers often drop a connection after a minute, without a word. */
#define DRAIN_STEPS 16

void cc_line_drop(cc_line *line) {
    cc_wire_drop(&line->wire);
}

void cc_lines_drop(cc_lines *lines) {
    while (lines->count > 0) {
        cc_line_drop(&lines->idle[--lines->count]);
    }
}

/* Whether its last response has ended, and the server has neither closed nor said more. */
static bool is_ready(cc_line *line) {
    cc_error ignored;
    cc_wire *wire = &line->wire;
    for (int i = 0; i < DRAIN_STEPS && cc_deadline_left_ms(line->idle_until) != 0; i++) {
        cc_bytes piece = {0};
        short wait = 0;
        if (!line->body.done && !cc_http_body_next(&line->body, wire, &piece, &ignored)) {
            return false;
        }
        if (piece.len == 0 && (!cc_wire_try_fill(wire, &wait, &ignored) || wire->ended)) {
            return false;
        }
        if (wait != 0) {
            return line->body.done && cc_wire_pending(wire).len == 0;
        }
    }
    return false;
}

static bool take_idle(cc_lines *lines, cc_line *out) {
    (void)pthread_mutex_lock(&lines->lock);
    bool found = lines->count > 0;
    if (found) {
        *out = lines->idle[--lines->count];
    }
    (void)pthread_mutex_unlock(&lines->lock);
    return found;
}

static bool connect_to(cc_lines *lines, const cc_address *address, cc_deadline deadline,
                       cc_wire *wire, cc_error *err) {
    const cc_tool_server *server = lines->server;
    deadline.at_ms = MIN(deadline.at_ms, cc_deadline_in(CONNECT_TIMEOUT_MS).at_ms);
    return cc_outside_connect(address, server->port, deadline, &wire->fd, err) &&
           (!server->tls ||
            cc_outside_start_tls(lines->outside, server->host, wire, deadline, err));
}

/* The address that was judged is the one dialled, so a name that changes its answer gains nothing.
 */
static bool dial(cc_lines *lines, cc_deadline deadline, cc_line *out, cc_error *err) {
    cc_resolved resolved;
    if (!cc_outside_resolve(lines->outside, lines->server->host, &resolved, err)) {
        return false;
    }
    size_t attempts = 0;
    for (size_t i = 0; i < resolved.count && attempts < CONNECT_ATTEMPTS; i++) {
        cc_error refusal;
        if (cc_tool_server_check_address(lines->server, &resolved.addresses[i],
                                         attempts == 0 ? err : &refusal)) {
            if (connect_to(lines, &resolved.addresses[i], deadline, &out->wire, err)) {
                return true;
            }
            cc_line_drop(out);
            attempts++;
        }
    }
    return false;
}

bool cc_lines_take(cc_lines *lines, cc_deadline deadline, cc_line *out, cc_error *err) {
    while (take_idle(lines, out)) {
        if (is_ready(out)) {
            return true;
        }
        cc_line_drop(out);
    }
    return dial(lines, deadline, out, err);
}

void cc_lines_put(cc_lines *lines, cc_line *line) {
    line->idle_until = cc_deadline_in(IDLE_MS);
    (void)pthread_mutex_lock(&lines->lock);
    if (line->keeps_alive && lines->count < CC_LINES_IDLE_MAX) {
        lines->idle[lines->count++] = *line;
        line->wire = (cc_wire){.fd = -1};
    }
    (void)pthread_mutex_unlock(&lines->lock);
    cc_line_drop(line);
}
