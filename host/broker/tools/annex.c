#include "host/broker/tools/annex.h"

#include "common/text.h"
#include "host/broker/access/accounts.h"
#include "host/broker/sandbox/create.h"
#include "host/broker/secrets/values.h"

/* `keys` ends with NULL. */
static bool copy_members(json_t *to, const json_t *from, const char *const *keys, cc_error *err) {
    for (; *keys != NULL; keys++) {
        json_t *value = json_object_get(from, *keys);
        if (value != NULL && !cc_member_set(to, *keys, json_incref(value), err)) {
            return false;
        }
    }
    return true;
}

static bool place(json_t *cc, const cc_errand *errand, bool local, cc_error *err) {
    static const char *const anyones[] = {"tee", "accel", "vmm", "release", "bootTimeout", NULL};
    static const char *const owners[] = {"via", "launcherCwd", "launcherEnv", NULL};
    CC_AUTO(json_t) *like = NULL;
    if (errand->sandbox != NULL && !cc_spec_strip(cc_sandbox_spec(errand->sandbox), &like, err)) {
        return false;
    }
    const json_t *placement = like == NULL ? errand->placement : json_object_get(like, "cc");
    return copy_members(cc, placement, anyones, err) &&
           (!local || copy_members(cc, placement, owners, err));
}

static bool write_request(const cc_tool_server *server, const cc_errand *errand, bool local,
                          json_t **out, cc_error *err) {
    static const char *const own[] = {"allow", "secrets", "cpus", "memoryMB", "diskMB", NULL};
    const cc_subject *subject = errand->credential->subject;
    CC_AUTO(json_t) *cc = NULL;
    return cc_json_pack(&cc, err, "{s:b, s:[], s:[], s:s*}", "attached", true, "allow", "tools",
                        "thread", subject->thread) &&
           copy_members(cc, server->settings, own, err) && place(cc, errand, local, err) &&
           cc_json_pack(out, err, "{s:O, s:i, s:O*, s:{s:s, s:s*}, s:O}", "templateID",
                        json_object_get(server->settings, "image"), "timeout",
                        CC_SPEC_TIMEOUT_MAX_S, "envVars",
                        json_object_get(server->settings, "envVars"), "metadata", "toolServer",
                        server->name, "toolsFor", errand->sandbox == NULL ? NULL : subject->sandbox,
                        "cc", cc);
}

bool cc_annex_create(const cc_tool_server *server, const cc_errand *errand, cc_sandbox **out,
                     cc_error *err) {
    const cc_broker *broker = errand->credential->broker;
    const cc_subject *subject = errand->credential->subject;
    cc_caller user;
    cc_origin origin = {0};
    CC_AUTO(json_t) *request = NULL;
    if (!cc_user_find(broker->state.database, subject->tenant, subject->user, &user, err)) {
        return false;
    }
    user.role = CC_ROLE_MEMBER;
    /* This lets it go where the calling sandbox went, and lets its `allow` stand in for a tenant's
     * missing policy. Both are the owner's privileges, so both parts must be the owner's words. */
    user.local = server->by_owner && (errand->sandbox != NULL || errand->local);
    /* By id, since whoever may import an image could move its name. */
    CC_TEXT_COPY(origin.image, server->image_id);
    return (write_request(server, errand, user.local, &request, err) &&
            cc_sandbox_create(broker, &user, request, &origin, -1, out, err)) ||
           CC_FAIL_CONTEXT(err, "its sandbox cannot start");
}
