#include "host/broker/sandbox/environment.h"

#include "host/broker/envd/call.h"
#include "host/broker/state/secrets.h"

bool cc_environment_deliver(const cc_broker *broker, cc_sandbox *sandbox, int client,
                            json_t **outcome, cc_error *err) {
    const cc_spec *spec = cc_sandbox_spec(sandbox);
    CC_AUTO(json_t) *variables =
        spec->variables == NULL ? json_object() : json_copy(spec->variables);
    CC_AUTO(json_t) *list = json_array();
    for (size_t i = 0; i < json_array_size(spec->secrets); i++) {
        const char *name = json_string_value(json_array_get(spec->secrets, i));
        bool released = false;
        if (!cc_secrets_export(&broker->state, name, variables, &released, err)) {
            return false;
        }
        cc_broker_log("sandbox %s: sending %s %s%s", cc_sandbox_id(sandbox),
                      released ? "the secret" : "a placeholder for", name,
                      cc_tee_is_simulated(spec->tee) ? " (simulated TEE)" : "");
        if (json_array_append_new(
                list, json_pack("{s:s, s:b}", "name", name, "released", released)) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    CC_AUTO(cc_call) call = cc_call_new(sandbox, client);
    if (json_object_size(variables) > 0 &&
        !cc_call_run(&call, "environment", json_pack("{s:O}", "env", variables), (cc_bytes){0},
                     cc_deadline_in(CC_CALL_TIMEOUT_MS), NULL, err)) {
        return false;
    }
    *outcome = CC_MOVE(list);
    return true;
}

bool cc_environment_admit(cc_sandbox *sandbox, cc_error *err) {
    const json_t *secrets = cc_sandbox_spec(sandbox)->secrets;
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        CC_AUTO(json_t) *description = NULL;
        const char *name = json_string_value(json_array_get(secrets, i));
        if (!cc_secrets_describe(&cc_sandbox_broker(sandbox)->state, name, &description, err)) {
            return false;
        }
    }
    return true;
}
