/* A guest's evidence, with all that is needed to verify it again offline. */
#include <glob.h>

#include "attestation/core/policy.h"
#include "attestation/core/verifier.h"
#include "common/base64.h"
#include "host/broker/sandbox/internal.h"

CC_DEFINE_DROP(glob_t, globfree)

static bool append_file(json_t *list, cc_bytes contents, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return cc_base64_encode(contents, &text, err) &&
           (json_array_append_new(list, json_string(cc_buffer_text(&text))) == 0 ||
            CC_FAIL_MEMORY(err));
}

static bool add_simulators(json_t *record, json_t *collateral, const cc_link_started *started,
                           cc_error *err) {
    CC_AUTO(json_t) *root = json_array();
    for (size_t i = 0; i < started->collateral_count; i++) {
        if (!append_file(collateral, cc_buffer_bytes(&started->collateral[i]), err)) {
            return false;
        }
    }
    return append_file(root, cc_buffer_bytes(&started->root), err) &&
           (json_object_set(record, "root", json_array_get(root, 0)) == 0 || CC_FAIL_MEMORY(err));
}

/* As `cc-verify fetch` does: a verifier saves each reply that it uses, which is a cached one. */
static bool fetch_into(const char *folder, const cc_broker *broker, const json_t *record,
                       cc_error *err) {
    cc_services_options services = broker->services;
    services.bundle_dir = folder;
    cc_bytes evidence = cc_bytes_of_text(cc_json_text(record, "evidence"));
    CC_AUTO(cc_verifier) *verifier = NULL;
    CC_AUTO(cc_policy) *policy = NULL;
    CC_AUTO(cc_request) *request = NULL;
    CC_AUTO(cc_verdict) *verdict = NULL;
    return cc_verifier_new(&verifier, err) && cc_verifier_use_services(verifier, &services, err) &&
           cc_policy_new(&policy, err) &&
           cc_request_new(evidence.data, evidence.len, &request, err) &&
           (cc_verify(verifier, request, policy, time(NULL), &verdict, err) ||
            (verdict != NULL && err->code != CC_ERR_UNAVAILABLE));
}

static bool append_folder(json_t *list, const char *folder, cc_error *err) {
    cc_path pattern;
    glob_t storage = {0};
    CC_AUTO(glob_t) *files = &storage;
    if (!cc_path_format(&pattern, err, "%s/*", folder)) {
        return false;
    }
    (void)glob(pattern.text, 0, NULL, files);
    for (size_t i = 0; i < files->gl_pathc; i++) {
        CC_AUTO(cc_buffer) contents = {0};
        if (!cc_file_read(files->gl_pathv[i], CC_INPUT_MAX, &contents, err) ||
            !append_file(list, cc_buffer_bytes(&contents), err)) {
            return false;
        }
    }
    return true;
}

static bool add_vendors(const cc_broker *broker, const json_t *record, json_t *collateral,
                        cc_error *err) {
    char folder[] = "/tmp/cc-collateral-XXXXXX";
    if (mkdtemp(folder) == NULL) {
        return CC_FAIL_ERRNO(err, "cannot make a folder in /tmp");
    }
    cc_error ignored;
    bool added = fetch_into(folder, broker, record, err) && append_folder(collateral, folder, err);
    (void)!cc_folder_remove(folder, &ignored);
    return added;
}

bool cc_sandbox_attestation(cc_sandbox *sandbox, json_t **out, cc_error *err) {
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    CC_AUTO(json_t) *record = NULL;
    if (guest == NULL) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "a paused sandbox has no guest: connect to it first");
    }
    if (!cc_guest_attestation(guest, &record, err)) {
        return false;
    }
    json_t *collateral = json_array();
    if (json_object_set_new(record, "collateral", collateral) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    if (cc_tee_is_simulated(sandbox->spec.tee)) {
        if (!add_simulators(record, collateral, &cc_guest_terms(guest)->started, err)) {
            return false;
        }
    } else if (!add_vendors(sandbox->broker, record, collateral, err)) {
        /* The evidence and the verdict stand without it. */
        (void)json_object_set_new(record, "collateralError", json_string(err->message));
    }
    *out = CC_MOVE(record);
    return true;
}
