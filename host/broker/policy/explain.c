#include "host/broker/policy/explain.h"

#include <curl/curl.h>
#include <string.h>

#include "host/broker/policy/names.h"
#include "host/broker/policy/rights.h"
#include "host/broker/policy/tool_rules.h"

CC_DEFINE_DROP(CURLU, curl_url_cleanup)

typedef struct {
    char host[CC_HOST_SIZE];
    unsigned port;
    cc_buffer path; /* Empty for a connection alone. */
} target;

static void target_drop(target *self) {
    cc_buffer_drop(&self->path);
}

static bool read_target(const cc_question *question, target *out, cc_error *err) {
    bool has_scheme = strstr(question->target, "://") != NULL;
    CC_AUTO(CURLU) *url = curl_url();
    char *host = NULL;
    char *port = NULL;
    char *path = NULL;
    bool parsed = url != NULL &&
                  curl_url_set(url, CURLUPART_URL, question->target,
                               CURLU_DEFAULT_SCHEME | CURLU_PATH_AS_IS) == CURLUE_OK &&
                  curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                  curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                  curl_url_get(url, CURLUPART_PATH, &path, 0) == CURLUE_OK;
    bool is_request = parsed && (has_scheme || question->method != NULL || strcmp(path, "/") != 0);
    bool read = (parsed || CC_FAIL(err, CC_ERR_USAGE, "the target must be a URL, or HOST:PORT")) &&
                cc_host_normalise(host, out->host, err) &&
                (!is_request || cc_path_normalise(cc_bytes_of_text(path), &out->path, err));
    out->port = read ? (unsigned)strtoul(port, NULL, 10) : 0;
    curl_free(host);
    curl_free(port);
    curl_free(path);
    return read;
}

static bool add_check(json_t *answer, const char *name, bool allowed, const char *message,
                      json_t *rule, cc_error *err) {
    return (json_array_append_new(json_object_get(answer, "checks"),
                                  json_pack("{s:s, s:b, s:s, s:O*}", "name", name, "allowed",
                                            allowed, "message", message, "rule", rule)) == 0 &&
            (allowed || json_object_set_new(answer, "allowed", json_false()) == 0)) ||
           CC_FAIL_MEMORY(err);
}

/* `refusal` is NULL if the layer allows it. */
static bool explain_layer(cc_layer layer, bool is_set, const cc_error *refusal, json_t *rule,
                          json_t *answer, cc_error *err) {
    CC_AUTO_FREE char *text = json_dumps(rule, 0);
    cc_error said;
    if (refusal != NULL) {
        said = *refusal;
    } else if (text == NULL) {
        cc_error_set(&said, CC_ERR_INTERNAL, "%s", is_set ? "does not deny it" : "sets no limit");
    } else {
        cc_error_set(&said, CC_ERR_INTERNAL, "allows it by the rule %s", text);
    }
    return add_check(answer, cc_layer_name(layer), refusal == NULL, said.message, rule, err);
}

static bool explain_name(const cc_rights *rights, const char *kind, const char *name,
                         bool (*check)(const cc_rights *, const char *, cc_error *), json_t *answer,
                         cc_error *err) {
    cc_error said = {.message = "no policy keeps it out"};
    return name == NULL ||
           add_check(answer, kind, check(rights, name, &said), said.message, NULL, err);
}

static bool explain_target(const cc_rights *rights, const cc_question *question, json_t *answer,
                           cc_error *err) {
    CC_AUTO(target) parsed = {0};
    cc_address address;
    if (!read_target(question, &parsed, err)) {
        return false;
    }
    if (question->address != NULL && !cc_address_parse(question->address, &address)) {
        return CC_FAIL(err, CC_ERR_USAGE, "\"%.60s\" is not an IP address", question->address);
    }
    bool has_address = question->address != NULL || cc_address_parse(parsed.host, &address);
    cc_destination to = {
        .host = parsed.host, .port = parsed.port, .address = has_address ? &address : NULL};
    bool inspect = false;
    cc_error said;
    bool inspected = cc_rights_check_network(rights, &to, &inspect, &said) && inspect;
    if (parsed.path.len > 0) {
        to.method = question->method == NULL ? "GET" : question->method;
        to.path = cc_buffer_text(&parsed.path);
    }
    for (cc_layer layer = 0; layer < CC_LAYER_COUNT; layer++) {
        json_t *rule = NULL;
        bool allowed = cc_layer_check_network(rights, layer, &to, &inspect, &rule, &said);
        if (!explain_layer(layer, rights->layers[layer] != NULL, allowed ? NULL : &said, rule,
                           answer, err)) {
            return false;
        }
    }
    return json_object_update_new(answer,
                                  json_pack("{s:b, s:b}", "inspected", inspected, "approval",
                                            cc_rights_need_approval(rights, &to))) == 0 ||
           CC_FAIL_MEMORY(err);
}

static bool explain_tool(const cc_rights *rights, const cc_tool_use *use, json_t *answer,
                         cc_error *err) {
    CC_AUTO(cc_tool_terms) terms = {0};
    if (!cc_tool_name_is_plain(use->name)) {
        return CC_FAIL(err, CC_ERR_USAGE, "name one tool, as SERVER/TOOL");
    }
    if (!cc_tool_terms_begin(rights, use, &terms, err)) {
        return false;
    }
    for (cc_layer layer = 0; layer <= CC_LAYER_SERVER; layer++) {
        json_t *rule = NULL;
        cc_error said;
        bool is_set =
            (layer == CC_LAYER_SERVER ? use->server_rules : rights->layers[layer]) != NULL;
        bool allowed = cc_layer_check_tool(rights, layer, use, &terms, &rule, &said);
        if (!explain_layer(layer, is_set, allowed ? NULL : &said, rule, answer, err)) {
            return false;
        }
    }
    return json_object_update_new(answer,
                                  json_pack("{s:b, s:b, s:O}", "inspected", true, "approval",
                                            terms.approval, "arguments", terms.arguments)) == 0 ||
           CC_FAIL_MEMORY(err);
}

bool cc_policy_explain(const cc_rights *rights, const cc_question *question, json_t **out,
                       cc_error *err) {
    if ((question->target == NULL) == (question->tool.name == NULL)) {
        return CC_FAIL(err, CC_ERR_USAGE, "ask about either a target or a tool");
    }
    CC_AUTO(json_t) *answer = NULL;
    if (!cc_json_pack(&answer, err, "{s:b, s:[]}", "allowed", true, "checks") ||
        !(question->target != NULL ? explain_target(rights, question, answer, err)
                                   : explain_tool(rights, &question->tool, answer, err)) ||
        !explain_name(rights, "images", question->image, cc_rights_check_image, answer, err) ||
        !explain_name(rights, "secrets", question->secret, cc_rights_check_secret, answer, err)) {
        return false;
    }
    *out = CC_MOVE(answer);
    return true;
}
