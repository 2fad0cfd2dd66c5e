#include "host/broker/tools/breaker.h"

void cc_breakers_drop(cc_breakers *breakers) {
    json_decref(CC_MOVE(breakers->failing));
}

static json_int_t failures_of(const cc_breakers *breakers, const char *name) {
    return json_integer_value(json_array_get(json_object_get(breakers->failing, name), 0));
}

static unsigned look(cc_breakers *breakers, const char *name, int64_t now_ms, bool enters) {
    (void)pthread_mutex_lock(&breakers->lock);
    json_t *until = json_array_get(json_object_get(breakers->failing, name), 1);
    bool open = failures_of(breakers, name) >= breakers->threshold;
    int64_t left_ms = open ? json_integer_value(until) - now_ms : 0;
    if (open && left_ms <= 0 && enters) {
        (void)json_integer_set(until, now_ms + breakers->pause_ms);
    }
    (void)pthread_mutex_unlock(&breakers->lock);
    return left_ms <= 0 ? 0 : (unsigned)((left_ms + 999) / 1000);
}

unsigned cc_breakers_peek(cc_breakers *breakers, const char *name, int64_t now_ms) {
    return look(breakers, name, now_ms, false);
}

unsigned cc_breakers_enter(cc_breakers *breakers, const char *name, int64_t now_ms) {
    return look(breakers, name, now_ms, true);
}

bool cc_breakers_succeed(cc_breakers *breakers, const char *name) {
    (void)pthread_mutex_lock(&breakers->lock);
    bool was_open = failures_of(breakers, name) >= breakers->threshold;
    (void)json_object_del(breakers->failing, name);
    (void)pthread_mutex_unlock(&breakers->lock);
    return was_open;
}

/* jansson keeps members in the order in which they were added. */
bool cc_breakers_fail(cc_breakers *breakers, const char *name, int64_t now_ms) {
    (void)pthread_mutex_lock(&breakers->lock);
    json_t *failing = breakers->failing = breakers->failing ?: json_object();
    json_int_t failures = failures_of(breakers, name) + 1;
    (void)json_object_del(failing, name);
    if (json_object_size(failing) >= CC_BREAKERS_MAX) {
        (void)json_object_del(failing, json_object_iter_key(json_object_iter(failing)));
    }
    (void)json_object_set_new(failing, name,
                              json_pack("[II]", failures, (json_int_t)now_ms + breakers->pause_ms));
    (void)pthread_mutex_unlock(&breakers->lock);
    return failures == breakers->threshold;
}
