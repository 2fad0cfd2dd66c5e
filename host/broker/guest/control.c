#include "host/broker/guest/control.h"

#define MESSAGE_MAX 400

bool cc_guest_request(int stream, json_t *request, cc_error *err) {
    CC_AUTO(json_t) *owned = request;
    return owned == NULL ? CC_FAIL_MEMORY(err)
                         : cc_frame_write_json(stream, CC_CONTROL_REQUEST, owned,
                                               cc_deadline_in(CC_GUEST_CALL_TIMEOUT_MS), err);
}

static bool pass_on_error(cc_bytes payload, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    int code = 0;
    const char *message = NULL;
    if (!cc_json_parse(payload, "the guest's error", &json, err) ||
        !cc_json_unpack(json, "the guest's error", err, "{s:i, s:s}", "code", &code, "message",
                        &message)) {
        return false;
    }
    bool callers_fault = code == CC_ERR_USAGE || code == CC_ERR_CONFLICT || code == CC_ERR_LIMIT;
    return CC_FAIL(err, callers_fault ? (cc_code)code : CC_ERR_SYSTEM, "%.*s", MESSAGE_MAX,
                   message);
}

bool cc_guest_receive(int stream, int timeout_ms, cc_buffer *storage, cc_frame *out,
                      cc_error *err) {
    if (!cc_frame_read(stream, CC_CONTROL_MAX, cc_deadline_in(timeout_ms), storage, out, err)) {
        return CC_FAIL_CONTEXT(err, "waiting for the guest");
    }
    return out->type != CC_CONTROL_ERROR || pass_on_error(out->payload, err);
}

static bool call(int stream, json_t *request, json_t **result, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame frame;
    if (!cc_guest_request(stream, request, err) ||
        !cc_guest_receive(stream, CC_GUEST_CALL_TIMEOUT_MS, &storage, &frame, err)) {
        return false;
    }
    if (frame.type != CC_CONTROL_RESULT) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the guest sent frame %d, not a result", frame.type);
    }
    return result == NULL || cc_json_parse(frame.payload, "the guest's reply", result, err);
}

bool cc_guest_read_metrics(int stream, cc_guest_metrics *out, cc_error *err) {
    CC_AUTO(json_t) *result = NULL;
    cc_guest_metrics found = {0};
    const struct {
        const char *name;
        int64_t *value;
    } fields[] = {
        {"cpus", &found.cpus},
        {"uptime_us", &found.uptime_us},
        {"cpu_us", &found.cpu_us},
        {"memory_used", &found.memory_used},
        {"memory_cache", &found.memory_cache},
        {"memory_total", &found.memory_total},
        {"disk_used", &found.disk_used},
        {"disk_total", &found.disk_total},
        {"tasks", &found.tasks},
        {"oom_kills", &found.oom_kills},
    };
    if (!call(stream, json_pack("{s:s}", "op", "metrics"), &result, err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(fields); i++) {
        const json_t *value = json_object_get(result, fields[i].name);
        if (!json_is_integer(value) || json_integer_value(value) < 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the guest's metrics lack %s", fields[i].name);
        }
        *fields[i].value = json_integer_value(value);
    }
    *out = found;
    return true;
}

bool cc_guest_confine(int stream, json_t *read_only, json_t *hidden, cc_error *err) {
    return call(
        stream,
        json_pack("{s:s, s:O*, s:O*}", "op", "confine", "read_only", read_only, "hidden", hidden),
        NULL, err);
}

bool cc_guest_set_clock(int stream, cc_error *err) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME, &now);
    json_int_t time_ms = (json_int_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    return call(stream, json_pack("{s:s, s:I}", "op", "clock", "time_ms", time_ms), NULL, err);
}

bool cc_guest_warm(int stream, cc_error *err) {
    return call(stream, json_pack("{s:s}", "op", "warm"), NULL, err);
}

bool cc_guest_thaw(int stream, cc_error *err) {
    return call(stream, json_pack("{s:s}", "op", "thaw"), NULL, err);
}
