#include "host/broker/tools/outlet.h"

#include <poll.h>

#include "host/broker/tools/sse.h"

#define SIGN_MS 5000
#define STEP 1e-6 /* Progress must rise with each notification, also while nothing moves. */

cc_outlet cc_outlet_new(cc_exchange *exchange, const cc_mcp_message *request) {
    bool may_stream = strcasestr(cc_exchange_header(exchange, "Accept") ?: "", CC_SSE_TYPE) != NULL;
    return (cc_outlet){.exchange = exchange,
                       .token = may_stream ? cc_mcp_progress_token(request) : NULL,
                       .may_stream = may_stream,
                       .next_sign = cc_deadline_in(SIGN_MS)};
}

static bool is_set(const cc_outlet *outlet, short event) {
    return poll(&(struct pollfd){outlet->exchange->client, event, 0}, 1, 0) > 0;
}

bool cc_outlet_is_deserted(const cc_outlet *outlet) {
    return outlet->lost || is_set(outlet, POLLRDHUP);
}

static bool begin(cc_outlet *outlet, cc_error *err) {
    bool begun = outlet->streaming;
    outlet->streaming = true;
    return begun || cc_reply_begin(outlet->exchange, 200, CC_SSE_TYPE, CC_LENGTH_UNKNOWN, err);
}

/* With `message` NULL, a comment. */
static bool send_event(cc_outlet *outlet, const json_t *message, cc_error *err) {
    CC_AUTO(cc_buffer) event = {0};
    return (message == NULL ? cc_buffer_printf(&event, err, ":")
                            : cc_buffer_printf(&event, err, "event: message\ndata: ") &&
                                  cc_json_dump(message, JSON_COMPACT, &event, err)) &&
           cc_buffer_printf(&event, err, "\n\n") && begin(outlet, err) &&
           cc_reply_write(outlet->exchange, cc_buffer_bytes(&event), err);
}

/* It is small, so it does not block if the socket has room, and is dropped if not. */
static void send_aside(cc_outlet *outlet, const json_t *message) {
    cc_error ignored;
    outlet->next_sign = cc_deadline_in(SIGN_MS);
    if (outlet->may_stream && !outlet->lost && is_set(outlet, POLLOUT)) {
        outlet->lost = !send_event(outlet, message, &ignored);
    }
}

void cc_outlet_progress(cc_outlet *outlet, json_t *params) {
    CC_AUTO(json_t) *owned = params;
    double progress = json_number_value(json_object_get(params, "progress"));
    if (outlet->has_waited && progress <= outlet->progress) {
        progress = outlet->progress + STEP;
        (void)json_object_set_new(params, "progress", json_real(progress));
    }
    outlet->progress = progress;
    if (outlet->token != NULL && json_object_set(params, "progressToken", outlet->token) == 0) {
        CC_AUTO(json_t) *message = cc_mcp_notification("notifications/progress", CC_MOVE(owned));
        send_aside(outlet, message);
    }
}

void cc_outlet_tick(cc_outlet *outlet, const char *waits_for) {
    bool due = cc_deadline_left_ms(outlet->next_sign) == 0;
    if (waits_for != NULL && outlet->token != NULL && (due || !outlet->has_waited)) {
        cc_outlet_progress(outlet,
                           json_pack("{s:i, s:s+}", "progress", 0, "message",
                                     "cc-sandbox: waiting for a person to approve ", waits_for));
        outlet->has_waited = true;
    } else if (due) {
        send_aside(outlet, NULL);
    }
}

static bool check_alive(const cc_outlet *outlet, cc_error *err) {
    return !outlet->lost || CC_FAIL(err, CC_ERR_UNAVAILABLE, "the client went away");
}

bool cc_outlet_respond(cc_outlet *outlet, json_t *response, cc_error *err) {
    if (!outlet->streaming) {
        return cc_reply_json(outlet->exchange, 200, response, err);
    }
    CC_AUTO(json_t) *owned = response;
    return (owned != NULL || CC_FAIL_MEMORY(err)) && check_alive(outlet, err) &&
           send_event(outlet, owned, err) && cc_reply_end(outlet->exchange, err);
}

bool cc_outlet_close(cc_outlet *outlet, cc_error *err) {
    return outlet->may_stream ? check_alive(outlet, err) && begin(outlet, err) &&
                                    cc_reply_end(outlet->exchange, err)
                              : cc_reply_nothing(outlet->exchange, err);
}
