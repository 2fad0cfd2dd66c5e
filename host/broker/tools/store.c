#include "host/broker/tools/store.h"

#include "host/broker/secrets/values.h"

static bool fail_absent(const char *name, cc_error *err) {
    return CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no tool server %s", name);
}

static bool parse_row(const json_t *row, json_t **document, cc_error *err) {
    return cc_json_parse(cc_bytes_of_text(cc_json_text(row, "document")), "a stored tool server",
                         document, err);
}

bool cc_tool_server_find(cc_database *database, const char *tenant, const char *name,
                         cc_tool_server *out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(json_t) *document = NULL;
    return cc_database_get(database,
                           "SELECT document FROM tool_servers WHERE tenant = $1 AND name = $2",
                           json_pack("[ss]", tenant, name), &row, err) &&
           (row != NULL || fail_absent(name, err)) && parse_row(row, &document, err) &&
           cc_tool_server_open(document, out, err);
}

bool cc_tool_server_check_current(cc_database *database, const cc_tool_server *server,
                                  cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(database, "SELECT id FROM tool_servers WHERE tenant = $1 AND name = $2",
                           json_pack("[ss]", server->tenant, server->name), &row, err) &&
           (strcmp(cc_json_text(row, "id"), server->id) == 0 ||
            CC_FAIL(err, CC_ERR_CONFLICT, "the tool server %s was removed or registered again",
                    server->name));
}

bool cc_tool_servers_list(cc_database *database, const char *tenant, const char *first,
                          json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(json_t) *documents = json_array();
    if (!cc_database_run(database,
                         "SELECT document FROM tool_servers WHERE tenant = $1 AND name >= $2 "
                         "ORDER BY name",
                         json_pack("[ss]", tenant, first), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *document = NULL;
        if (!parse_row(json_array_get(rows, i), &document, err) ||
            !cc_list_add(documents, document, err)) {
            return false;
        }
    }
    *out = CC_MOVE(documents);
    return true;
}

bool cc_tool_servers_ids(cc_database *database, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(json_t) *ids = json_object();
    if (!cc_database_run(database, "SELECT id FROM tool_servers", json_array(), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (!cc_member_set(ids, cc_json_text(json_array_get(rows, i), "id"), json_true(), err)) {
            return false;
        }
    }
    *out = CC_MOVE(ids);
    return true;
}

bool cc_tool_server_put(cc_database *database, const cc_tool_server *server, bool *is_new,
                        cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_database_run(database, "SELECT name FROM tool_servers WHERE tenant = $1",
                         json_pack("[s]", server->tenant), &rows, err)) {
        return false;
    }
    *is_new = true;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        *is_new &= strcmp(cc_json_text(json_array_get(rows, i), "name"), server->name) != 0;
    }
    if (*is_new && json_array_size(rows) >= CC_TOOL_SERVERS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a tenant has at most %d tool servers",
                       CC_TOOL_SERVERS_MAX);
    }
    return cc_json_dump(server->document, JSON_COMPACT, &text, err) &&
           cc_database_run(
               database,
               "INSERT INTO tool_servers (tenant, name, id, document) VALUES ($1, $2, $3, $4) "
               "ON CONFLICT (tenant, name) DO UPDATE SET id = $3, document = $4",
               json_pack("[ssss]", server->tenant, server->name, server->id, cc_buffer_text(&text)),
               NULL, err);
}

bool cc_tool_server_remove(cc_database *database, const char *tenant, const char *name,
                           cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_run(database,
                           "DELETE FROM tool_definitions WHERE tenant = $1 AND server_name = $2",
                           json_pack("[ss]", tenant, name), NULL, err) &&
           cc_database_get(database,
                           "DELETE FROM tool_servers WHERE tenant = $1 AND name = $2 RETURNING id",
                           json_pack("[ss]", tenant, name), &row, err) &&
           (row != NULL || fail_absent(name, err));
}
