#include <string.h>

#include "host/broker/sandbox/internal.h"

bool cc_sandbox_new(const cc_broker *broker, json_t *body, cc_sandbox **out, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = malloc(sizeof *sandbox);
    if (sandbox == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *sandbox = (cc_sandbox){.broker = broker,
                            .body = json_incref(body),
                            .references = 1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .guests = json_array(),
                            .notes = json_object(),
                            .active_ms = cc_deadline_in(0).at_ms};
    if (!cc_spec_read(body, &sandbox->spec, err)) {
        return false;
    }
    sandbox->spec.tenant = sandbox->tenant;
    sandbox->spec.image_id = sandbox->image_id;
    *out = CC_MOVE(sandbox);
    return true;
}

cc_sandbox *cc_sandbox_retain(cc_sandbox *sandbox) {
    sandbox->references++;
    return sandbox;
}

void cc_sandbox_release(cc_sandbox *sandbox) {
    if (sandbox == NULL || --sandbox->references > 0) {
        return;
    }
    cc_guest_release(sandbox->guest);
    json_decref(sandbox->body);
    json_decref(sandbox->guests);
    json_decref(sandbox->notes);
    free(sandbox->samples);
    explicit_bzero(sandbox, sizeof *sandbox);
    free(sandbox);
}

const cc_broker *cc_sandbox_broker(const cc_sandbox *sandbox) {
    return sandbox->broker;
}

const char *cc_sandbox_id(const cc_sandbox *sandbox) {
    return sandbox->id;
}

const cc_spec *cc_sandbox_spec(const cc_sandbox *sandbox) {
    return &sandbox->spec;
}

const char *cc_sandbox_envd_token(const cc_sandbox *sandbox) {
    return sandbox->envd_token;
}

const char *cc_sandbox_traffic_token(const cc_sandbox *sandbox) {
    return sandbox->traffic_token;
}

static json_t *latest_guest(const cc_sandbox *sandbox) {
    return json_array_get(sandbox->guests, json_array_size(sandbox->guests) - 1);
}

bool cc_sandbox_note_guest(cc_sandbox *sandbox, cc_guest *guest, cc_error *err) {
    /* Without what is new each time, so that the list grows only when the platform changes. */
    static const char *const ever_new[] = {"report_data", "host_data", "mr_config_id", "report_id"};
    const cc_terms *terms = cc_guest_terms(guest);
    CC_AUTO(json_t) *attestation = NULL;
    CC_AUTO(json_t) *facts = NULL;
    if (!cc_guest_attestation(guest, &attestation, err)) {
        return false;
    }
    json_t *verdict = json_object_get(attestation, "verdict");
    json_t *claims = json_object_get(verdict, "claims");
    for (size_t i = 0; i < CC_COUNT(ever_new); i++) {
        (void)json_object_del(claims, ever_new[i]);
    }
    json_t *checks = json_object_get(verdict, "checks");
    for (size_t i = 0; i < json_array_size(checks); i++) {
        (void)json_object_del(json_array_get(checks, i), "detail");
    }
    if (!cc_json_pack(&facts, err, "[s o {s:O, s:O, s:O}]", terms->release,
                      cc_json_hex(CC_BYTES_OF(terms->registers.measurement)), "kind",
                      json_object_get(verdict, "kind"), "claims", claims, "checks", checks)) {
        return false;
    }
    cc_sandbox_lock(sandbox);
    bool noted =
        json_equal(facts, latest_guest(sandbox)) || json_array_append(sandbox->guests, facts) == 0;
    cc_sandbox_unlock(sandbox);
    return noted || CC_FAIL_MEMORY(err);
}

cc_subject cc_sandbox_subject(cc_sandbox *sandbox) {
    cc_sandbox_lock(sandbox);
    const json_t *facts = latest_guest(sandbox);
    cc_sandbox_unlock(sandbox);
    return (cc_subject){.tenant = sandbox->tenant,
                        .user = sandbox->user,
                        .thread = sandbox->spec.thread,
                        .sandbox = sandbox->id,
                        .lineage = sandbox->lineage,
                        .image = sandbox->spec.image,
                        .image_id = sandbox->image_id,
                        .release = json_string_value(json_array_get(facts, 0)),
                        .tee = cc_tee_name(sandbox->spec.tee),
                        .measurement = json_string_value(json_array_get(facts, 1)),
                        .verdict = json_array_get(facts, 2),
                        .simulated = cc_tee_is_simulated(sandbox->spec.tee)};
}

bool cc_sandbox_note(cc_sandbox *sandbox, const char *key, json_t *value, cc_error *err) {
    cc_sandbox_lock(sandbox);
    bool noted = json_object_set_new(sandbox->notes, key, value) == 0;
    cc_sandbox_unlock(sandbox);
    return noted || CC_FAIL_MEMORY(err);
}

cc_sandbox_state cc_sandbox_state_now(cc_sandbox *sandbox) {
    cc_sandbox_lock(sandbox);
    cc_sandbox_state state = sandbox->state;
    cc_sandbox_unlock(sandbox);
    return state;
}

cc_guest *cc_sandbox_guest(cc_sandbox *sandbox) {
    cc_sandbox_lock(sandbox);
    cc_guest *guest = cc_guest_retain(sandbox->guest);
    cc_sandbox_unlock(sandbox);
    return guest;
}

bool cc_sandbox_check(cc_sandbox *sandbox, cc_error *err) {
    cc_sandbox_lock(sandbox);
    bool whole = false;
    if (sandbox->state == CC_SANDBOX_ENDED) {
        *err = sandbox->cause;
    } else if (sandbox->guest == NULL) {
        cc_error_set(err, CC_ERR_CONFLICT, "the sandbox is paused");
    } else {
        whole = cc_guest_check(sandbox->guest, err);
    }
    cc_sandbox_unlock(sandbox);
    return whole;
}

void cc_sandbox_fail(cc_sandbox *sandbox, const cc_error *cause) {
    cc_sandbox_lock(sandbox);
    if (sandbox->state != CC_SANDBOX_ENDED) {
        sandbox->state = CC_SANDBOX_ENDED;
        sandbox->cause = *cause;
        if (sandbox->guest != NULL) {
            cc_guest_end(sandbox->guest, cause);
        }
        (void)pthread_cond_broadcast(&sandbox->changed);
        cc_keeper_wake(sandbox->broker->registry);
    }
    cc_sandbox_unlock(sandbox);
}

void cc_sandbox_let_go(cc_sandbox *sandbox) {
    cc_sandbox_lock(sandbox);
    if (sandbox->state != CC_SANDBOX_ENDED) {
        sandbox->state = CC_SANDBOX_ENDED;
        sandbox->let_go = true;
        cc_error_set(&sandbox->cause, CC_ERR_UNAVAILABLE, CC_MOVING_TEXT);
        if (sandbox->guest != NULL) {
            cc_guest_let_go(sandbox->guest);
        }
        (void)pthread_cond_broadcast(&sandbox->changed);
        cc_keeper_wake(sandbox->broker->registry);
    }
    cc_sandbox_unlock(sandbox);
}

bool cc_sandbox_was_let_go(cc_sandbox *sandbox) {
    cc_sandbox_lock(sandbox);
    bool let_go = sandbox->let_go;
    cc_sandbox_unlock(sandbox);
    return let_go;
}

void cc_sandbox_end(cc_sandbox *sandbox, const char *cause) {
    cc_error err;
    cc_error_set(&err, CC_ERR_UNAVAILABLE, "%s", cause);
    cc_sandbox_fail(sandbox, &err);
}

bool cc_sandbox_await_finished(cc_sandbox *sandbox, int client, cc_error *err) {
    bool waiting = true;
    cc_sandbox_lock(sandbox);
    while (waiting && !sandbox->finished) {
        waiting = cc_wait_for_client(&sandbox->changed, &sandbox->lock, client, err);
    }
    cc_sandbox_unlock(sandbox);
    return waiting &&
           (!cc_sandbox_was_let_go(sandbox) || CC_FAIL(err, CC_ERR_UNAVAILABLE, CC_MOVING_TEXT));
}

bool cc_sandbox_open(cc_sandbox *sandbox, cc_service service, int *out, cc_error *err) {
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    if (guest == NULL) {
        return cc_sandbox_check(sandbox, err) &&
               CC_FAIL(err, CC_ERR_CONFLICT, "the sandbox is paused");
    }
    return cc_guest_open(guest, service, out, err);
}

void cc_sandbox_park(cc_sandbox *sandbox, int streams[2]) {
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    if (guest != NULL) {
        cc_guest_park(guest, streams);
    }
}

void cc_sandbox_touch(cc_sandbox *sandbox) {
    cc_sandbox_lock(sandbox);
    sandbox->active_ms = cc_deadline_in(0).at_ms;
    cc_sandbox_unlock(sandbox);
}

bool cc_sandbox_request(const cc_sandbox *sandbox, json_t **out, cc_error *err) {
    json_t *copy = json_deep_copy(sandbox->body);
    json_t *cc = json_object_get(copy, "cc");
    (void)json_object_del(cc, "attached");
    (void)json_object_del(cc, "dump");
    (void)json_object_del(cc, "fault");
    if (sandbox->spec.via == NULL) {
        (void)json_object_del(cc, "launcherEnv");
    }
    *out = copy;
    return copy != NULL || CC_FAIL_MEMORY(err);
}
