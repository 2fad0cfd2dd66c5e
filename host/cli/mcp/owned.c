#include "host/cli/mcp/owned.h"

#include <string.h>
#include <sys/wait.h>

#include "common/spawn.h"
#include "host/cli/report.h"

#define SUMMARY_MAX ((size_t)16 << 10)

static void cc_owned_sandbox_free(cc_owned_sandbox *sandbox) {
    cc_session_drop(&sandbox->session);
    cc_workspace_drop(&sandbox->workspace);
    free(sandbox);
}
CC_DEFINE_DROP(cc_owned_sandbox, cc_owned_sandbox_free)

void cc_owned_drop(cc_owned *owned) {
    for (size_t i = 0; i < CC_OWNED_MAX; i++) {
        cc_owned_sandbox_drop(&owned->all[i]);
    }
    json_decref(owned->request);
    json_decref(owned->excluded);
}

typedef pthread_mutex_t held;

static held *hold(pthread_mutex_t *lock) {
    (void)pthread_mutex_lock(lock);
    return lock;
}
CC_DEFINE_DROP(held, pthread_mutex_unlock)

/* Either lock is held. With `id` NULL, having none is CC_ERR_UNAVAILABLE. */
static bool find(const cc_owned *owned, const char *id, size_t *slot, cc_error *err) {
    size_t count = 0;
    for (size_t i = 0; i < CC_OWNED_MAX; i++) {
        if (owned->all[i] != NULL && (id == NULL || strcmp(owned->all[i]->session.id, id) == 0)) {
            *slot = i;
            count++;
        }
    }
    if (count > 1) {
        return CC_FAIL(err, CC_ERR_USAGE, "there are %zu sandboxes: name one as `sandbox`", count);
    }
    return count == 1 || CC_FAIL(err, id == NULL ? CC_ERR_UNAVAILABLE : CC_ERR_NOT_FOUND,
                                 "there is no such sandbox: list_sandboxes shows yours");
}

/* In another process, as building needs one that has a single thread. */
static bool build_base(cc_call *call, cc_error *err) {
    cc_path program;
    pid_t pid = 0;
    int status = 0;
    char *argv[] = {program.text, "image", "build-base", NULL};
    cc_call_progress(call, cc_bytes_of_text("preparing the image, which takes minutes at first"));
    return cc_path_beside_program("cc-sandbox", &program, err) &&
           cc_spawn_detached(argv, environ, "/",
                             (int[]){STDIN_FILENO, STDERR_FILENO, STDERR_FILENO}, &pid, err) &&
           ((waitpid(pid, &status, 0) == pid && status == 0) ||
            CC_FAIL(err, CC_ERR_SYSTEM,
                    "the image was not built: the user can run `cc-sandbox image build-base`"));
}

static bool join(const cc_call *call, const cc_owned_sandbox *sandbox, cc_session *out,
                 cc_error *err) {
    *out = (cc_session){.handle = json_incref(sandbox->session.handle),
                        .id = sandbox->session.id,
                        .give_up = call->cancelled};
    return cc_session_client(out, &out->client, err);
}

static bool boot(cc_call *call, cc_owned_sandbox *sandbox, cc_error *err) {
    cc_owned *owned = call->owned;
    CC_AUTO(cc_session) session = {0};
    sandbox->workspace.folder = owned->folder;
    if (json_array_extend(sandbox->workspace.excluded, owned->excluded) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    if ((owned->folder != NULL && !cc_workspace_pack(&sandbox->workspace, err)) ||
        (owned->builds_base && !build_base(call, err))) {
        return false;
    }
    owned->builds_base = false;
    cc_call_progress(call, cc_bytes_of_text("booting and attesting a sandbox"));
    return cc_session_open(&sandbox->session, owned->request, err) &&
           cc_report_session(&sandbox->session, owned->request, false, err) &&
           join(call, sandbox, &session, err) &&
           (owned->folder == NULL || cc_workspace_send(&sandbox->workspace, &session, NULL, err));
}

/* `changing` is held. */
static bool create(cc_call *call, size_t *slot, cc_error *err) {
    cc_owned *owned = call->owned;
    for (*slot = 0; *slot < owned->most && owned->all[*slot] != NULL;) {
        ++*slot;
    }
    if (*slot == owned->most) {
        return CC_FAIL(err, CC_ERR_LIMIT, "there may be %zu sandboxes at once: kill one first",
                       owned->most);
    }
    CC_AUTO(cc_owned_sandbox) *sandbox = calloc(1, sizeof *sandbox);
    if (sandbox == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    sandbox->workspace = cc_workspace_new();
    if (!cc_call_is_cancelled(call) && !boot(call, sandbox, err)) {
        return false;
    }
    if (cc_call_is_cancelled(call)) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "the call was cancelled");
    }
    CC_AUTO(held) *lock = hold(&owned->lock);
    owned->all[*slot] = CC_MOVE(sandbox);
    return true;
}

static bool enter(cc_call *call, const char *id, cc_session *out, cc_error *err) {
    CC_AUTO(held) *lock = hold(&call->owned->lock);
    size_t slot = 0;
    return find(call->owned, id, &slot, err) && join(call, call->owned->all[slot], out, err);
}

bool cc_call_enter(cc_call *call, const char *id, cc_session *out, cc_error *err) {
    if (enter(call, id, out, err)) {
        return true;
    }
    if (err->code != CC_ERR_UNAVAILABLE || out->handle != NULL) {
        return false;
    }
    CC_AUTO(held) *changing = hold(&call->owned->changing);
    size_t slot = 0;
    /* Another call may have made one meanwhile. */
    return (find(call->owned, NULL, &slot, err) ||
            (err->code == CC_ERR_UNAVAILABLE && create(call, &slot, err))) &&
           join(call, call->owned->all[slot], out, err);
}

bool cc_call_path(const cc_call *call, const char *path, cc_buffer *out, cc_error *err) {
    bool in_workspace = call->owned->folder != NULL && path[0] != '/' && path[0] != '~';
    return cc_buffer_printf(out, err, "%s%s", in_workspace ? CC_WORKSPACE_PATH "/" : "", path);
}

/* Only these members of the handle, which also holds the sandbox's tokens. */
static bool describe(const json_t *handle, const char *state, json_t **out, cc_error *err) {
    const json_t *own = json_object_get(handle, "cc");
    return cc_json_pack(out, err, "{s:s, s:s, s:s, s:b}", "sandbox",
                        cc_json_text(handle, "sandboxID"), "state", state, "tee",
                        cc_json_text(own, "tee"), "simulated",
                        json_is_true(json_object_get(own, "simulated")));
}

static bool say_json(cc_call *call, const json_t *value, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_dump(value, 0, &text, err) &&
           cc_call_say(call, err, "%s", cc_buffer_text(&text));
}

bool cc_call_create_sandbox(cc_call *call, cc_error *err) {
    if (!cc_json_unpack(call->arguments, "the user sets a sandbox's limits, so it has no arguments",
                        err, "{!}")) {
        return false;
    }
    CC_AUTO(held) *changing = hold(&call->owned->changing);
    CC_AUTO(json_t) *description = NULL;
    size_t slot = 0;
    return create(call, &slot, err) &&
           describe(call->owned->all[slot]->session.handle, "running", &description, err) &&
           say_json(call, description, err);
}

static bool add_description(cc_call *call, const cc_owned_sandbox *sandbox, json_t *list,
                            cc_error *err) {
    CC_AUTO(cc_session) session = {0};
    CC_AUTO(json_t) *info = NULL;
    json_t *description = NULL;
    return join(call, sandbox, &session, err) &&
           (cc_client_call(session.client, "GET", "/sandboxes/%s", session.id, NULL, &info, err) ||
            err->code == CC_ERR_NOT_FOUND) &&
           describe(session.handle, info == NULL ? "ended" : cc_json_text(info, "state"),
                    &description, err) &&
           (json_array_append_new(list, description) == 0 || CC_FAIL_MEMORY(err));
}

bool cc_call_list_sandboxes(cc_call *call, cc_error *err) {
    CC_AUTO(held) *changing = hold(&call->owned->changing);
    CC_AUTO(json_t) *list = json_array();
    bool listed = cc_json_unpack(call->arguments, "the arguments", err, "{!}");
    for (size_t i = 0; listed && i < CC_OWNED_MAX; i++) {
        listed =
            call->owned->all[i] == NULL || add_description(call, call->owned->all[i], list, err);
    }
    return listed && say_json(call, list, err);
}

/* `changing` is held. */
static bool find_named(const cc_call *call, size_t *slot, cc_error *err) {
    const char *id = NULL;
    return cc_json_unpack(call->arguments, "the arguments", err, "{s?s !}", "sandbox", &id) &&
           find(call->owned, id, slot, err);
}

bool cc_call_kill_sandbox(cc_call *call, cc_error *err) {
    cc_owned *owned = call->owned;
    CC_AUTO(held) *changing = hold(&owned->changing);
    size_t slot = 0;
    if (!find_named(call, &slot, err)) {
        return false;
    }
    (void)pthread_mutex_lock(&owned->lock);
    CC_AUTO(cc_owned_sandbox) *sandbox = CC_MOVE(owned->all[slot]);
    (void)pthread_mutex_unlock(&owned->lock);
    return cc_call_say(call, err, "destroyed %s", sandbox->session.id);
}

bool cc_call_save_changes(cc_call *call, cc_error *err) {
    CC_AUTO(held) *changing = hold(&call->owned->changing);
    size_t slot = 0;
    if (call->owned->folder == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "the user has given no --workspace");
    }
    if (!find_named(call, &slot, err)) {
        return false;
    }
    cc_workspace *workspace = &call->owned->all[slot]->workspace;
    CC_AUTO(cc_session) session = {0};
    CC_AUTO(cc_buffer) summary = {0};
    cc_buffer_drop(&workspace->summary);
    if (!join(call, call->owned->all[slot], &session, err) ||
        !cc_workspace_collect(workspace, &session, err)) {
        return false;
    }
    if (workspace->summary.len == 0) {
        return cc_call_say(call, err, "the workspace has no changes");
    }
    cc_bytes start = cc_buffer_bytes(&workspace->summary);
    start.len = start.len < SUMMARY_MAX ? start.len : SUMMARY_MAX;
    return cc_append_output(&summary, start, err) &&
           cc_call_say(call, err, "%s", cc_buffer_text(&summary)) &&
           cc_call_say(call, err, "saved for the user to review and apply: %s",
                       workspace->saved.text);
}
