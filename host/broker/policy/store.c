#include "host/broker/policy/store.h"

#include <string.h>

#include "common/clock.h"
#include "host/broker/policy/document.h"

#define STAND_IN "stand-in"

static bool parse_row(const json_t *row, json_t **out, cc_error *err) {
    return cc_json_parse(cc_bytes_of_text(cc_json_text(row, "document")), "a stored policy", out,
                         err);
}

bool cc_policy_get(cc_database *database, const cc_policy_key *key, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    *out = NULL;
    return cc_database_get(
               database,
               "SELECT document FROM policies WHERE scope = $1 AND name = $2 AND tenant = $3",
               json_pack("[sss]", cc_layer_name(key->layer), key->name, key->tenant), &row, err) &&
           (row == NULL || parse_row(row, out, err));
}

static bool put(cc_database *database, const char *scope, const char *name, const char *tenant,
                const json_t *document, cc_error *err) {
    if (document == NULL) {
        return cc_database_run(
            database, "DELETE FROM policies WHERE scope = $1 AND name = $2 AND tenant = $3",
            json_pack("[sss]", scope, name, tenant), NULL, err);
    }
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_dump(document, JSON_COMPACT, &text, err) &&
           cc_database_run(database,
                           "INSERT INTO policies VALUES ($1, $2, $3, $4) "
                           "ON CONFLICT (scope, name, tenant) DO UPDATE SET document = $4",
                           json_pack("[ssss]", scope, name, tenant, cc_buffer_text(&text)), NULL,
                           err);
}

bool cc_policy_put(cc_database *database, const cc_policy_key *key, const json_t *document,
                   cc_error *err) {
    return put(database, cc_layer_name(key->layer), key->name, key->tenant, document, err);
}

bool cc_policy_list(cc_database *database, const char *tenant, json_t **out, cc_error *err) {
    return cc_database_run(database,
                           "SELECT scope, name FROM policies WHERE tenant = $1 AND "
                           "scope IN ('tenant', 'user', 'image') ORDER BY scope, name",
                           json_pack("[s]", tenant), out, err);
}

/* A tool's server has a network of its own, so a creator who limits a sandbox's has left it only
 * the tools that they name. That is not stored, since the network's rules can be replaced. */
static bool close_unnamed_tools(json_t *layer, cc_error *err) {
    bool limits = cc_policy_rules(layer, "allow") != NULL ||
                  json_array_size(cc_policy_rules(layer, "deny")) > 0;
    return !limits || json_object_get(layer, "tools") != NULL ||
           json_object_set_new(layer, "tools", json_pack("{s:[]}", "allow")) == 0 ||
           CC_FAIL_MEMORY(err);
}

static bool take_row(cc_rights *rights, const json_t *row, cc_error *err) {
    const char *scope = cc_json_text(row, "scope");
    bool stand_in = strcmp(scope, STAND_IN) == 0;
    cc_layer layer = CC_LAYER_SANDBOX;
    while (layer > CC_LAYER_TENANT && strcmp(scope, cc_layer_name(layer)) != 0) {
        layer--;
    }
    if (cc_json_integer(row, "created_ms") != 0) {
        CC_AUTO(json_t) *grant = NULL;
        return parse_row(row, &grant, err) &&
               cc_rights_widen(rights, layer, grant, cc_json_integer(row, "by_operator") != 0, err);
    }
    if (layer == CC_LAYER_TENANT) {
        if (stand_in && rights->layers[layer] != NULL) {
            return true;
        }
        rights->stand_in = stand_in;
        json_decref(CC_MOVE(rights->layers[layer]));
    }
    return parse_row(row, &rights->layers[layer], err) &&
           (layer != CC_LAYER_SANDBOX || close_unnamed_tools(rights->layers[layer], err));
}

bool cc_rights_load(cc_database *database, const cc_subject *subject, cc_rights **out,
                    cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(cc_rights) *rights = calloc(1, sizeof *rights);
    if (rights == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_database_run(database,
                         "SELECT scope, document, 0 AS by_operator, 0 AS created_ms "
                         "FROM policies WHERE tenant = $1 AND ("
                         "(scope = 'tenant' AND name = '') OR (scope = 'user' AND name = $2) OR "
                         "(scope = 'image' AND name = $3) OR (scope = 'sandbox' AND name = $4) OR "
                         "(scope = '" STAND_IN "' AND name = $4)) "
                         "UNION ALL SELECT scope, document, by_operator, created_ms "
                         "FROM policy_grants WHERE tenant = $1 AND expires_ms > $5 AND ("
                         "(scope = 'user' AND name = $2) OR (scope = 'sandbox' AND name = $4)) "
                         "ORDER BY created_ms, document",
                         json_pack("[s s? s? s? I]", subject->tenant, subject->user, subject->image,
                                   subject->sandbox, (json_int_t)cc_unix_ms()),
                         &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (!take_row(rights, json_array_get(rows, i), err)) {
            return false;
        }
    }
    *out = CC_MOVE(rights);
    return true;
}

/* An image's layer goes by its name, so its id must not lead around that. */
static bool check_not_by_id(cc_database *database, const cc_subject *subject, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(database,
                           "SELECT n.name FROM image_names n JOIN policies p ON p.scope = 'image' "
                           "AND p.name = n.name AND p.tenant = $1 "
                           "WHERE n.tenant IN ($1, '') AND n.id = $2 LIMIT 1",
                           json_pack("[s s?]", subject->tenant, subject->image), &row, err) &&
           (row == NULL ||
            CC_FAIL(err, CC_ERR_UNTRUSTED,
                    "the image %s has a policy: ask for it by that name, not by its id",
                    cc_json_text(row, "name")));
}

/* From the stored layer, since the loaded one has the timed grants in it. */
static bool keep_tools(cc_database *database, const cc_subject *subject, json_t *layer,
                       cc_error *err) {
    CC_AUTO(json_t) *old = NULL;
    if (!cc_policy_get(database,
                       &(cc_policy_key){subject->tenant, CC_LAYER_SANDBOX, subject->sandbox}, &old,
                       err)) {
        return false;
    }
    json_t *tools = json_object_get(old, "tools");
    return tools == NULL || json_object_set(layer, "tools", tools) == 0 || CC_FAIL_MEMORY(err);
}

static bool store_request(cc_database *database, const cc_subject *subject,
                          const cc_policy_request *request, bool is_new, cc_error *err) {
    CC_AUTO(json_t) *layer = NULL;
    CC_AUTO(cc_rights) *rights = NULL;
    CC_AUTO(cc_transaction) transaction = {0};
    /* At create, the sandbox's own record is the durable commit that follows. */
    if (!cc_policy_of_request(request, &layer, err) ||
        !cc_transaction_begin(&transaction, database, is_new ? CC_COMMIT_LAZY : CC_COMMIT_DURABLE,
                              err) ||
        !cc_rights_load(database, subject, &rights, err) ||
        (is_new && (!cc_rights_check_image(rights, subject->image, err) ||
                    !check_not_by_id(database, subject, err)))) {
        return false;
    }
    json_decref(CC_MOVE(rights->layers[CC_LAYER_SANDBOX]));
    bool stands_in = is_new && request->by_operator && rights->layers[CC_LAYER_TENANT] == NULL;
    /* The intersection would deny it later in any case. This tells the creator, before a boot. */
    if (!stands_in && !cc_rights_check_reachable(rights, layer, err)) {
        return CC_FAIL_CONTEXT(err, "a request can narrow access, not widen it");
    }
    if (!is_new && !keep_tools(database, subject, layer, err)) {
        return false;
    }
    if (json_object_set_new(layer, "asked",
                            json_pack("{s:O*, s:O*}", "allowOut",
                                      json_object_get(request->network, "allowOut"), "denyOut",
                                      json_object_get(request->network, "denyOut"))) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    return (!stands_in || put(database, STAND_IN, subject->sandbox, subject->tenant, layer, err)) &&
           put(database, "sandbox", subject->sandbox, subject->tenant, layer, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_policy_admit(cc_database *database, const cc_subject *subject,
                     const cc_policy_request *request, cc_error *err) {
    return store_request(database, subject, request, true, err);
}

bool cc_policy_narrow(cc_database *database, const cc_subject *subject,
                      const cc_policy_request *request, cc_error *err) {
    return store_request(database, subject, request, false, err);
}

bool cc_policy_asked(cc_database *database, const cc_subject *subject, json_t **out,
                     cc_error *err) {
    CC_AUTO(json_t) *layer = NULL;
    if (!cc_policy_get(database,
                       &(cc_policy_key){subject->tenant, CC_LAYER_SANDBOX, subject->sandbox},
                       &layer, err)) {
        return false;
    }
    *out = layer == NULL ? json_object() : json_incref(json_object_get(layer, "asked"));
    return *out != NULL || CC_FAIL_MEMORY(err);
}

bool cc_policy_readmit(cc_database *database, const cc_subject *subject, cc_error *err) {
    CC_AUTO(cc_rights) *rights = NULL;
    return cc_rights_load(database, subject, &rights, err) &&
           cc_rights_check_image(rights, subject->image, err);
}

bool cc_policy_inherit(cc_database *database, const char *source, const char *child,
                       cc_error *err) {
    /* The source's request, admitted anew for an operator's fork, may have become a stand-in. */
    return cc_policy_discard(database, child, err) &&
           cc_database_run(database,
                           "INSERT INTO policies SELECT scope, $2, tenant, document FROM policies "
                           "WHERE scope IN ('sandbox', '" STAND_IN "') AND name = $1",
                           json_pack("[ss]", source, child), NULL, err);
}

bool cc_policy_discard(cc_database *database, const char *sandbox, cc_error *err) {
    return cc_database_run(database,
                           "DELETE FROM policy_grants WHERE scope = 'sandbox' AND name = $1",
                           json_pack("[s]", sandbox), NULL, err) &&
           cc_database_run(database,
                           "DELETE FROM policies WHERE scope IN ('sandbox', '" STAND_IN
                           "') AND name = $1",
                           json_pack("[s]", sandbox), NULL, err);
}
