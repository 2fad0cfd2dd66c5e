#include "host/broker/tools/credential.h"

#include "host/broker/egress/credentials.h"
#include "host/broker/policy/preset.h"
#include "host/broker/secrets/grants.h"

void cc_tool_credential_drop(cc_tool_credential *credential) {
    cc_buffer_drop(&credential->value);
    json_decref(credential->names);
    cc_redactor_drop(&credential->redactor);
    cc_grants_free(credential->grants);
}

bool cc_tool_hide(cc_redactor *redactor, const json_t *values, cc_error *err) {
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (!cc_redactor_hide_value(redactor, json_string_value(json_array_get(values, i)), err)) {
            return false;
        }
    }
    return true;
}

static bool hide_values(cc_tool_credential *credential, const cc_grants *grants, cc_error *err) {
    CC_AUTO(json_t) *values = NULL;
    return cc_grants_values(grants, &values, err) &&
           cc_tool_hide(&credential->redactor, values, err);
}

bool cc_tool_credential_load(cc_tool_credential *credential, cc_error *err) {
    cc_grants_free(CC_MOVE(credential->grants));
    return cc_grants_load(credential->broker, credential->subject, &credential->grants, err) &&
           hide_values(credential, credential->grants, err);
}

/* A bare name is the calling user's own secret if there is one, so each user may bring their own.
 */
static bool find_binding(cc_tool_credential *credential, const cc_tool_server *server,
                         cc_error *err) {
    const cc_broker *broker = credential->broker;
    const cc_subject *subject = credential->subject;
    CC_AUTO(cc_stored) record = {0};
    if (!cc_stored_find(&broker->state, &(cc_viewer){subject->tenant, subject->user, false},
                        server->secret, &record, err)) {
        return err->code == CC_ERR_NOT_FOUND &&
               CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the server %s needs the secret %s, which %s neither has nor shares",
                       server->name, server->secret, subject->user);
    }
    if (!cc_json_pack(&credential->names, err, "[s]", record.name) ||
        (cc_grants_find(credential->grants, record.id) == NULL &&
         !(cc_secrets_grant_to_tool(broker, subject, record.id, server->host, err) &&
           cc_tool_credential_load(credential, err)))) {
        return false;
    }
    credential->binding = cc_grants_find(credential->grants, record.id);
    return credential->binding != NULL ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "the sandbox no longer holds the secret %s", record.name);
}

static bool check_fit(const cc_binding *binding, const cc_use *use, cc_error *err) {
    bool limits_body = false;
    if (binding->preset != NULL &&
        !cc_preset_check_request(binding->preset, use->method, use->path, &limits_body, err)) {
        return false;
    }
    return (!limits_body && binding->place != CC_PLACE_QUERY && binding->place != CC_PLACE_SIGV4) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the secret %s is not one that goes in a header, as a tool server's must",
                   binding->name);
}

static bool fill_header(cc_tool_credential *credential, const char *value, cc_error *err) {
    const cc_binding *binding = credential->binding;
    bool is_own_header = binding->place == CC_PLACE_HEADER;
    CC_AUTO(cc_carrier) carrier = {.basic = binding->place == CC_PLACE_BASIC};
    credential->header = is_own_header ? binding->field : "Authorization";
    return (carrier.basic ? cc_buffer_printf(&carrier.before, err, "%s:", binding->field)
                          : cc_buffer_printf(&carrier.before, err, "%s",
                                             is_own_header ? binding->prefix : "Bearer ")) &&
           cc_carrier_fill(&carrier, value, &credential->value, err);
}

bool cc_tool_credential_take(cc_tool_credential *credential, const cc_tool_server *server,
                             cc_error *err) {
    const cc_use use = {server->host, server->port, "POST", server->path, .plain = !server->tls};
    const char *value = NULL;
    return server->secret == NULL ||
           (find_binding(credential, server, err) && check_fit(credential->binding, &use, err) &&
            cc_grants_use(credential->grants, credential->binding, &use, &value, err) &&
            cc_redactor_hide_value(&credential->redactor, value, err) &&
            fill_header(credential, value, err));
}

bool cc_tool_credential_review(cc_tool_credential *credential, cc_error *err) {
    CC_AUTO(cc_grants) *now = NULL;
    if (!cc_grants_load(credential->broker, credential->subject, &now, err) ||
        !hide_values(credential, now, err)) {
        return false;
    }
    if (credential->binding == NULL) {
        return true;
    }
    const cc_binding *binding = cc_grants_find(now, credential->binding->id);
    bool usable = binding != NULL
                      ? cc_grants_check(now, binding, err)
                      : CC_FAIL(err, CC_ERR_UNTRUSTED, "the sandbox no longer holds the secret %s",
                                credential->binding->name);
    credential->header = usable ? credential->header : NULL;
    return usable;
}
