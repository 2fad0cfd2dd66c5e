#include "guest-init/control/control.h"

#include <string.h>

#include "common/channel/control.h"
#include "common/frame.h"
#include "guest-init/control/criu.h"
#include "guest-init/control/metrics.h"
#include "guest-init/control/snapshot.h"
#include "guest-init/path_rules.h"
#include "guest-init/system.h"

static bool metrics(const cc_control_call *call, cc_error *err) {
    return cc_metrics_read(call->result, err);
}

static bool confine(const cc_control_call *call, cc_error *err) {
    return cc_path_rules_add(call->init->workload.pidfd,
                             json_object_get(call->request, "read_only"),
                             json_object_get(call->request, "hidden"), err);
}

static bool set_clock(const cc_control_call *call, cc_error *err) {
    json_int_t time_ms = 0;
    return cc_json_unpack(call->request, "the request", err, "{s:I}", "time_ms", &time_ms) &&
           cc_system_set_time(time_ms, err);
}

static bool warm(const cc_control_call *call, cc_error *err) {
    (void)call;
    return cc_criu_warm(err);
}

typedef struct {
    const char *name;
    bool (*run)(const cc_control_call *call, cc_error *err);
    bool takes_turn;
} operation;

static const operation operations[] = {
    {"metrics", metrics, false},      {"clock", set_clock, false},
    {"confine", confine, true},       {"warm", warm, true},
    {"save", cc_snapshot_save, true}, {"restore", cc_snapshot_restore, true},
    {"thaw", cc_snapshot_thaw, true},
};

static bool run(const operation *op, const cc_control_call *call, cc_error *err) {
    if (op->takes_turn) {
        (void)pthread_mutex_lock(&call->init->turn);
    }
    bool done = op->run(call, err) &&
                cc_frame_write_json(call->stream, CC_CONTROL_RESULT, call->result, CC_NEVER, err);
    if (op->takes_turn) {
        (void)pthread_mutex_unlock(&call->init->turn);
    }
    return done;
}

static bool serve(cc_init *init, int stream, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    CC_AUTO(json_t) *request = NULL;
    CC_AUTO(json_t) *result = json_object();
    cc_frame frame;
    if (!cc_frame_read(stream, CC_CONTROL_MAX, CC_NEVER, &storage, &frame, err) ||
        !cc_json_parse(frame.payload, "the request", &request, err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(operations); i++) {
        if (strcmp(operations[i].name, cc_json_text(request, "op")) == 0) {
            return run(&operations[i], &(cc_control_call){init, stream, request, result}, err);
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "this release has no such operation");
}

void cc_control_serve(cc_init *init, int stream) {
    cc_error err;
    if (!serve(init, stream, &err)) {
        CC_AUTO(json_t) *error = json_pack("{s:i, s:s}", "code", err.code, "message", err.message);
        (void)!cc_frame_write_json(stream, CC_CONTROL_ERROR, error, CC_NEVER, &err);
    }
}
