#include "host/broker/http/relay.h"

#include <poll.h>
#include <string.h>

#define TICK_MS 1000
#define INTERIM_MAX 16 /* Responses of status 1xx before the real one. */

/* One direction. */
typedef struct {
    cc_wire *from;
    cc_wire *to;
    cc_http_body *body;
    bool chunked; /* On the way out. */
    cc_relay_filter *filter;
    void *context;

    cc_bytes piece; /* Borrowed from `from`, which is not filled while the filter has it. */
    bool filtering;
    cc_buffer filtered;
    cc_buffer out;
    cc_bytes unsent;
    bool produced; /* `out` holds the end. */
    bool refused;  /* A write failed. */

    bool moved; /* In the last step. If not, it waits for these events. */
    short from_events;
    short to_events;
} flow;

typedef struct {
    cc_relay *relay;
    flow up;
    flow down;
    cc_http_body reply_body;
    cc_http_body raw_body;
    cc_deadline silence;
    cc_deadline next_tick;
} pump;

static void pump_drop(pump *self) {
    cc_buffer_drop(&self->up.out);
    cc_buffer_drop(&self->down.out);
    cc_buffer_drop(&self->down.filtered);
}

static pump pump_new(cc_relay *relay) {
    return (pump){.relay = relay,
                  .up = {.from = relay->source == NULL ? relay->client : relay->source,
                         .to = relay->upstream,
                         .body = relay->body},
                  .down = {.from = relay->upstream, .to = relay->client},
                  .silence = cc_deadline_in(relay->silence_ms),
                  .next_tick = cc_deadline_in(TICK_MS)};
}

static bool is_finished(const flow *self) {
    return self->produced && self->unsent.len == 0;
}

/* Queues content, or with none, the end if the body has reached it. */
static bool emit(flow *self, cc_bytes content, cc_error *err) {
    cc_buffer_set_len(&self->out, 0);
    self->produced = content.len == 0 && !self->filtering && self->body->done;
    bool framed = self->chunked && (content.len > 0 || self->produced);
    if (!(framed ? cc_http_chunk_append : cc_buffer_append)(&self->out, content, err)) {
        return false;
    }
    self->unsent = cc_buffer_bytes(&self->out);
    return true;
}

static bool produce(flow *self, cc_error *err) {
    if (!self->filtering) {
        if (!cc_http_body_next(self->body, self->from, &self->piece, err)) {
            return false;
        }
        if (self->piece.len == 0 && !self->body->done) {
            return cc_wire_try_fill(self->from, &self->from_events, err);
        }
    }
    if (self->filter == NULL) {
        return emit(self, self->piece, err);
    }
    bool last_input = self->body->done && self->piece.len > 0;
    cc_buffer_set_len(&self->filtered, 0);
    if (!self->filter(self->context, &self->piece, self->body->done, &self->filtered, err)) {
        return false;
    }
    self->filtering = last_input || self->piece.len > 0 || self->filtered.len > 0;
    return emit(self, cc_buffer_bytes(&self->filtered), err);
}

static bool step(flow *self, cc_error *err) {
    self->from_events = self->to_events = 0;
    self->moved = false;
    if (self->refused || is_finished(self)) {
        return true;
    }
    if (self->unsent.len > 0) {
        self->refused = !cc_wire_try_write(self->to, &self->unsent, &self->to_events, err);
    } else if (!produce(self, err)) {
        return false;
    }
    self->moved = (self->from_events | self->to_events) == 0;
    return !self->refused;
}

/* Waits, unless something moved. `also` is an event on the client that ends the relay. */
static bool pause_pump(pump *self, short also, cc_error *err) {
    const cc_relay *relay = self->relay;
    if (cc_deadline_left_ms(self->next_tick) == 0) {
        self->next_tick = cc_deadline_in(TICK_MS);
        if (relay->tick != NULL && !relay->tick(relay->context, err)) {
            return false;
        }
    }
    if (self->up.moved || self->down.moved) {
        self->silence = cc_deadline_in(relay->silence_ms);
        return true;
    }
    short near = (short)(self->up.from_events | self->down.to_events | also);
    short far = (short)(self->up.to_events | self->down.from_events);
    struct pollfd ends[] = {{near == 0 ? -1 : relay->client->fd, near, 0},
                            {far == 0 ? -1 : relay->upstream->fd, far, 0}};
    if (poll(ends, CC_COUNT(ends), cc_deadline_left_ms(self->next_tick)) < 0 && errno != EINTR) {
        return CC_FAIL_ERRNO(err, "cannot wait for a connection");
    }
    if (also != 0 && (ends[0].revents & (also | POLLHUP | POLLERR)) != 0) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the client went away");
    }
    return cc_deadline_left_ms(self->silence) != 0 ||
           CC_FAIL(err, CC_ERR_TIMEOUT, "the connection was silent for too long");
}

/* A server may stop reading the request and still answer it. */
static bool step_request(pump *self, cc_error *err) {
    return step(&self->up, err) || self->up.refused;
}

static bool step_response(pump *self, cc_error *err) {
    flow *down = &self->down;
    if (step(down, err)) {
        return true;
    }
    if (!down->refused || !self->relay->outlasts_client) {
        return false;
    }
    down->refused = false;
    down->unsent = (cc_bytes){0};
    return true;
}

static bool pause_exchange(pump *self, cc_error *err) {
    bool needs_client = self->up.from_events == 0 && !self->relay->outlasts_client;
    return pause_pump(self, needs_client ? POLLRDHUP : 0, err);
}

static bool queue_head(flow *self, const cc_http_head *head, cc_error *err) {
    bool queued = cc_http_head_format(head, &self->out, err);
    self->unsent = cc_buffer_bytes(&self->out);
    return queued;
}

static bool add_upgrade(cc_http_head *head, cc_error *err) {
    return cc_http_add(head, "Connection", "Upgrade", err) &&
           cc_http_add(head, "Upgrade", "websocket", err);
}

/* A server that ignores such a body would read it as the next request, which nobody has judged,
 * and which could swallow the head of the one after it. So the connection gets no other. */
static bool has_odd_body(const cc_relay *relay) {
    const char *method = relay->request->method;
    return !relay->body->done && strcmp(method, "POST") != 0 && strcmp(method, "PUT") != 0 &&
           strcmp(method, "PATCH") != 0;
}

static bool begin_request(pump *self, bool websocket, bool last, cc_error *err) {
    cc_http_head *request = self->relay->request;
    bool expects = !request->http_1_0 && cc_http_lists(request, "Expect", "100-continue");
    self->up.chunked = self->up.body->framing == CC_HTTP_CHUNKED;
    self->up.produced = !self->up.chunked && self->up.body->done;
    cc_http_remove_hop_fields(request);
    return (!expects || cc_wire_write(self->relay->client, cc_bytes_of_text(CC_HTTP_CONTINUE),
                                      self->silence, err)) &&
           (!self->up.chunked || cc_http_add(request, "Transfer-Encoding", "chunked", err)) &&
           (!last || cc_http_add(request, "Connection", "close", err)) &&
           (!websocket || add_upgrade(request, err)) && queue_head(&self->up, request, err);
}

/* Sends the request for as long as it waits. */
static bool await_head(pump *self, cc_http_head *response, cc_error *err) {
    cc_wire *upstream = self->relay->upstream;
    for (self->down.moved = true;;) {
        cc_bytes in = cc_wire_pending(upstream);
        bool whole = false;
        if (self->down.moved && !cc_http_head_take(&in, CC_HTTP_RESPONSE, response, &whole, err)) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the server's reply is bad: %s", err->message);
        }
        if (whole) {
            cc_wire_consume(upstream, cc_wire_pending(upstream).len - in.len);
            return true;
        }
        if (upstream->ended) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the server closed without a reply");
        }
        if (!step_request(self, err) || !cc_wire_try_fill(upstream, &self->down.from_events, err)) {
            return false;
        }
        self->down.moved = self->down.from_events == 0;
        if (!pause_exchange(self, err)) {
            return false;
        }
    }
}

static bool await_response(pump *self, bool websocket, cc_http_head *response, cc_error *err) {
    for (int i = 0; i < INTERIM_MAX; i++) {
        if (!await_head(self, response, err)) {
            return false;
        }
        if (response->status == 101) {
            return (websocket && cc_http_is_websocket(response) && is_finished(&self->up)) ||
                   CC_FAIL(err, CC_ERR_UNAVAILABLE, "the server changed protocols unasked");
        }
        if (response->status >= 200) {
            return true;
        }
        cc_http_head_drop(response);
    }
    return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the server sent only interim replies");
}

static bool frame_response(pump *self, bool keep_alive, cc_http_head *response, cc_error *err) {
    const cc_http_body *body = &self->reply_body;
    bool empty = body->done;
    bool sized = empty || (body->framing == CC_HTTP_SIZED &&
                           (self->relay->filter == NULL || self->relay->filter_keeps_length));
    self->down.filter = empty ? NULL : self->relay->filter;
    self->down.chunked = !sized && !self->relay->request->http_1_0;
    if (!sized || response->status == 204) { /* Some clients would read that much of the next. */
        cc_http_remove(response, "Content-Length");
    }
    return (!self->down.chunked || cc_http_add(response, "Transfer-Encoding", "chunked", err)) &&
           (keep_alive || cc_http_add(response, "Connection", "close", err));
}

/* With `both`, one side's end is passed on and the other may go on sending. */
static bool carry_raw(pump *self, bool both, cc_error *err) {
    self->reply_body = self->raw_body = (cc_http_body){.framing = CC_HTTP_UNTIL_CLOSE};
    self->up.body = &self->raw_body;
    self->up.produced = false;
    self->down.body = &self->reply_body;
    self->down.filter = self->relay->filter;
    self->down.context = self->relay->context;
    flow *flows[] = {&self->up, &self->down};
    for (size_t open = CC_COUNT(flows); open > (both ? 0 : 1);) {
        for (size_t i = 0; i < CC_COUNT(flows); i++) {
            if (!step(flows[i], err)) {
                return false;
            }
            if (flows[i]->moved && is_finished(flows[i])) {
                cc_wire_finish(flows[i]->to);
                open--;
            }
        }
        if (!pause_pump(self, 0, err)) {
            return false;
        }
    }
    return true;
}

static bool carry_response(pump *self, cc_error *err) {
    self->down.body = &self->reply_body;
    self->down.context = self->relay->context;
    while (!is_finished(&self->down)) {
        if (!step_request(self, err) || !step_response(self, err) || !pause_exchange(self, err)) {
            return false;
        }
    }
    return true;
}

bool cc_relay_run(cc_relay *relay, cc_error *err) {
    CC_AUTO(pump) self = pump_new(relay);
    CC_AUTO(cc_http_head) response = {0};
    bool websocket = cc_http_is_websocket(relay->request) && relay->body->done;
    bool client_keeps = cc_http_keeps_alive(relay->request);
    bool last = has_odd_body(relay);
    relay->status = 0;
    relay->client_reusable = relay->upstream_reusable = false;
    if (!begin_request(&self, websocket, last, err) ||
        !await_response(&self, websocket, &response, err)) {
        return false;
    }
    if (!cc_http_body_begin(&response, relay->request->method, &self.reply_body, err)) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the server's reply is bad: %s", err->message);
    }
    bool upgraded = response.status == 101;
    bool upstream_keeps = !last && cc_http_keeps_alive(&response);
    client_keeps &= relay->body->done;
    cc_http_remove_hop_fields(&response);
    if ((relay->on_response != NULL && !relay->on_response(relay, &response, err)) ||
        !(upgraded ? add_upgrade(&response, err)
                   : frame_response(&self, client_keeps, &response, err)) ||
        !queue_head(&self.down, &response, err)) {
        return false;
    }
    relay->status = response.status;
    if (!(upgraded ? carry_raw(&self, false, err) : carry_response(&self, err))) {
        return false;
    }
    relay->client_reusable = !upgraded && client_keeps;
    relay->upstream_reusable = !upgraded && upstream_keeps && is_finished(&self.up) &&
                               !relay->upstream->ended && cc_wire_pending(relay->upstream).len == 0;
    return true;
}

bool cc_relay_tunnel(cc_relay *relay, cc_error *err) {
    CC_AUTO(pump) self = pump_new(relay);
    return carry_raw(&self, true, err);
}
