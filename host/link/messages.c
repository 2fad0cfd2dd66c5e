#include "host/link/messages.h"

#include <stdio.h>

#include "common/base64.h"
#include "common/text.h"

static const char *const protection_names[CC_PROTECTION_COUNT] = {
    "unprivileged", "seccomp", "landlock", "namespaces", "no-network", "cgroup",
};

const char *cc_protection_name(cc_protection protection) {
    return protection_names[protection];
}

void cc_protection_set_unavailable(cc_protection_state *state, const char *reason) {
    state->applied = false;
    (void)snprintf(state->reason, sizeof state->reason, "%.*s", (int)sizeof state->reason - 1,
                   reason);
    cc_text_clean(state->reason);
}

void cc_link_started_drop(cc_link_started *started) {
    cc_buffer_drop(&started->root);
    for (size_t i = 0; i < CC_LINK_COLLATERAL_MAX; i++) {
        cc_buffer_drop(&started->collateral[i]);
    }
    started->collateral_count = 0;
}

bool cc_link_encode_launch(const cc_vm *vm, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *description = NULL;
    return cc_vm_to_json(vm, &description, err) &&
           cc_json_pack(out, err, "{s:i, s:O}", "version", CC_LINK_VERSION, "vm", description);
}

bool cc_link_decode_launch(cc_bytes payload, cc_vm *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    json_int_t version = 0;
    json_t *description = NULL;
    if (!cc_json_parse(payload, "LAUNCH", &json, err) ||
        !cc_json_unpack(json, "LAUNCH", err, "{s:I}", "version", &version)) {
        return false;
    }
    if (version != CC_LINK_VERSION) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "the broker speaks version %lld of the link and cc-launch version %d; "
                       "install the same release of cc-sandbox on both machines",
                       version, CC_LINK_VERSION);
    }
    return cc_json_unpack(json, "LAUNCH", err, "{s:I, s:o!}", "version", &version, "vm",
                          &description) &&
           cc_vm_from_json(description, out, err);
}

/* Returns NULL when out of memory. */
static json_t *encode_file(const cc_buffer *file) {
    CC_AUTO(cc_buffer) text = {0};
    cc_error ignored;
    return cc_base64_encode(cc_buffer_bytes(file), &text, &ignored)
               ? json_string(cc_buffer_text(&text))
               : NULL;
}

static bool encode_simulation(const cc_link_started *started, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *collateral = json_array();
    for (size_t i = 0; i < started->collateral_count; i++) {
        if (json_array_append_new(collateral, encode_file(&started->collateral[i])) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return cc_json_pack(out, err, "{s:o, s:O}", "root", encode_file(&started->root), "collateral",
                        collateral);
}

bool cc_link_encode_started(const cc_link_started *started, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *protections = json_object();
    for (size_t i = 0; i < CC_PROTECTION_COUNT; i++) {
        const cc_protection_state *state = &started->protections[i];
        if (json_object_set_new(protections, protection_names[i],
                                state->applied ? json_true() : json_string(state->reason)) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    CC_AUTO(json_t) *simulation = NULL;
    return (started->root.len == 0 || encode_simulation(started, &simulation, err)) &&
           cc_json_pack(out, err, "{s:s, s:O, s:O*}", "accel", cc_accel_name(started->accel),
                        "protections", protections, "simulation", simulation);
}

static bool decode_file(json_t *json, const char *field, cc_buffer *out, cc_error *err) {
    const char *text = NULL;
    return cc_json_unpack(json, field, err, "s", &text) &&
           cc_base64_decode(cc_bytes_of_text(text), field, out, err) &&
           (out->len > 0 || CC_FAIL(err, CC_ERR_MALFORMED, "%s is empty", field));
}

static bool decode_simulation(json_t *json, cc_link_started *out, cc_error *err) {
    json_t *root = NULL;
    json_t *collateral = NULL;
    if (!cc_json_unpack(json, "STARTED", err, "{s:o, s:o!}", "root", &root, "collateral",
                        &collateral) ||
        !decode_file(root, "the development root", &out->root, err)) {
        return false;
    }
    if (!json_is_array(collateral) || json_array_size(collateral) > CC_LINK_COLLATERAL_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "collateral must be a list of at most %d files",
                       CC_LINK_COLLATERAL_MAX);
    }
    out->collateral_count = json_array_size(collateral);
    for (size_t i = 0; i < out->collateral_count; i++) {
        if (!decode_file(json_array_get(collateral, i), "collateral", &out->collateral[i], err)) {
            return false;
        }
    }
    return true;
}

static bool decode_protections(json_t *json, cc_link_started *out, cc_error *err) {
    for (size_t i = 0; i < CC_PROTECTION_COUNT; i++) {
        const json_t *state = json_object_get(json, protection_names[i]);
        if (json_is_true(state)) {
            out->protections[i].applied = true;
        } else if (json_is_string(state)) {
            cc_protection_set_unavailable(&out->protections[i], json_string_value(state));
        } else {
            return CC_FAIL(err, CC_ERR_MALFORMED, "STARTED does not say whether %s is applied",
                           protection_names[i]);
        }
    }
    return true;
}

bool cc_link_decode_started(cc_bytes payload, cc_tee tee, cc_link_started *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    CC_AUTO(cc_link_started) started = {0};
    const char *accel = NULL;
    json_t *protections = NULL;
    json_t *simulation = NULL;
    if (!cc_json_parse(payload, "STARTED", &json, err) ||
        !cc_json_unpack(json, "STARTED", err, "{s:s, s:o, s?o!}", "accel", &accel, "protections",
                        &protections, "simulation", &simulation) ||
        !decode_protections(protections, &started, err)) {
        return false;
    }
    if (!cc_accel_parse(accel, &started.accel, err) || started.accel == CC_ACCEL_AUTO) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "STARTED names neither kvm nor tcg");
    }
    if (simulation != NULL && !cc_tee_is_simulated(tee)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the launcher offered a development root for a hardware TEE");
    }
    if (simulation == NULL && cc_tee_is_simulated(tee)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "STARTED lacks the development root");
    }
    if (simulation != NULL && !decode_simulation(simulation, &started, err)) {
        return false;
    }
    *out = started;
    started = (cc_link_started){0};
    return true;
}

bool cc_link_encode_error(const cc_error *cause, json_t **out, cc_error *err) {
    return cc_json_pack(out, err, "{s:s, s:b}", "message", cause->message, "full",
                        cause->code == CC_ERR_LIMIT);
}

void cc_link_decode_error(cc_bytes payload, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    const char *message = NULL;
    int full = 0;
    /* Unknown keys are let through, so that any later launcher can explain a version mismatch. */
    if (cc_json_parse(payload, "ERROR", &json, err) &&
        cc_json_unpack(json, "ERROR", err, "{s:s, s?b}", "message", &message, "full", &full)) {
        cc_error_set(err, full ? CC_ERR_LIMIT : CC_ERR_UNAVAILABLE, "the launcher says: %s",
                     message);
    }
}
