#include "host/broker/sandbox/environment.h"

#include "host/broker/envd/call.h"
#include "host/broker/secrets/grants.h"

bool cc_environment_deliver(const cc_broker *broker, cc_sandbox *sandbox, int client,
                            json_t **outcome, cc_error *err) {
    const cc_spec *spec = cc_sandbox_spec(sandbox);
    cc_subject subject = cc_sandbox_subject(sandbox);
    CC_AUTO(json_t) *variables =
        spec->variables == NULL ? json_object() : json_copy(spec->variables);
    CC_AUTO(json_t) *list = NULL;
    if (!cc_secrets_deliver(broker, &subject, variables, &list, err)) {
        return false;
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
    cc_subject subject = cc_sandbox_subject(sandbox);
    return cc_secrets_grant(cc_sandbox_broker(sandbox), &subject, cc_sandbox_spec(sandbox)->secrets,
                            err);
}
