/* A sandbox as the API shows it. */
#include "common/json_time.h"
#include "host/broker/guest/scratch.h"
#include "host/broker/sandbox/hooks.h"
#include "host/broker/sandbox/internal.h"

#define ENVD_VERSION "0.6.4" /* E2B's SDKs choose features by it. */
#define CLIENT_ID "cc"

/* What the "Handle" and the "Info" share. */
static bool describe(cc_sandbox *sandbox, json_t *own, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *description = own;
    cc_subject subject = cc_sandbox_subject(sandbox);
    const cc_endpoint *endpoint = &sandbox->broker->endpoint;
    const char *domain = endpoint->listening ? endpoint->domain : NULL;
    cc_sandbox_lock(sandbox);
    CC_AUTO(json_t) *cc = json_deep_copy(sandbox->notes);
    cc_sandbox_unlock(sandbox);
    if (json_object_update_new(
            cc, json_pack("{s:b, s:s, s:s*, s:s*, s:s, s:s, s:s, s:s*, s:i}", "simulated",
                          subject.simulated, "tee", subject.tee, "release", subject.release,
                          "measurement", subject.measurement, "user", subject.user, "lineage",
                          subject.lineage, "imageID", sandbox->image_id, "thread", subject.thread,
                          "idleTimeout", (int)sandbox->spec.idle_timeout_s)) != 0 ||
        json_object_update_new(description,
                               json_pack("{s:s, s:s, s:s, s:s, s:s, s:s*, s:O}", "sandboxID",
                                         sandbox->id, "templateID", subject.image, "alias",
                                         subject.image, "clientID", CLIENT_ID, "envdVersion",
                                         ENVD_VERSION, "domain", domain, "cc", cc)) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    cc_cluster *cluster = sandbox->broker->cluster;
    if (cluster != NULL &&
        json_object_set_new(cc, "broker",
                            json_string(cc_cluster_find(cluster, sandbox->owner).name)) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_hook_describe(sandbox, description, err)) {
        return false;
    }
    *out = CC_MOVE(description);
    return true;
}

bool cc_sandbox_handle(cc_sandbox *sandbox, json_t **out, cc_error *err) {
    return describe(sandbox,
                    json_pack("{s:s, s:s*}", "envdAccessToken", sandbox->envd_token,
                              "trafficAccessToken",
                              sandbox->spec.public_traffic ? NULL : sandbox->traffic_token),
                    out, err);
}

int64_t cc_sandbox_started_ms(const cc_sandbox *sandbox) {
    return sandbox->created_ms;
}

bool cc_sandbox_info(cc_sandbox *sandbox, json_t **out, cc_error *err) {
    const cc_spec *spec = &sandbox->spec;
    uint32_t disk_mib = 0;
    cc_sandbox_lock(sandbox);
    int64_t end_ms = sandbox->end_ms;
    bool paused = sandbox->state == CC_SANDBOX_PAUSED;
    cc_sandbox_unlock(sandbox);
    return cc_scratch_size(spec->memory_mib, spec->disk_mib, &disk_mib, err) &&
           describe(sandbox,
                    json_pack("{s:o, s:o, s:i, s:i, s:i, s:s, s:o, s:O*, s:{s:s, s:b}}",
                              "startedAt", cc_json_time(sandbox->created_ms), "endAt",
                              cc_json_time(end_ms), "cpuCount", (int)spec->cpus, "memoryMB",
                              (int)spec->memory_mib, "diskSizeMB", (int)disk_mib, "state",
                              paused ? "paused" : "running", "metadata",
                              spec->metadata == NULL ? json_object() : json_incref(spec->metadata),
                              "allowInternetAccess", spec->allow_internet, "lifecycle", "onTimeout",
                              spec->auto_pause ? "pause" : "kill", "autoResume", spec->auto_resume),
                    out, err);
}
