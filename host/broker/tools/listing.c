#include "host/broker/tools/listing.h"

#include "host/broker/policy/policy.h"
#include "host/broker/secrets/values.h"
#include "host/broker/tools/gateway.h"
#include "host/broker/tools/pins.h"
#include "host/broker/tools/store.h"

#define PAGE_BYTES ((size_t)2 << 20) /* A page ends with the server that fills it. */

static bool add_server(cc_sandbox *sandbox, const cc_rights *rights, json_t *document,
                       json_t *tools, size_t *size, cc_error *err) {
    const cc_broker *broker = cc_sandbox_broker(sandbox);
    CC_AUTO(cc_tool_server) server = {0};
    CC_AUTO(json_t) *pins = NULL;
    if (!cc_tool_server_open(document, &server, err) ||
        !cc_pins_list(broker->state.database, &server, &pins, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(pins); i++) {
        const json_t *pin = json_array_get(pins, i);
        json_t *definition = json_object_get(pin, "definition");
        const char *tool = cc_json_text(pin, "name");
        cc_tool_name name;
        (void)snprintf(name.full, sizeof name.full, "%s/%s", server.name, tool);
        if (definition == NULL || json_object_get(pin, "problem") != NULL ||
            !cc_rights_offer_tool(rights, &(cc_tool_use){name.full, server.rules, NULL}) ||
            cc_tools_differs(broker->tools, sandbox, &server, tool, cc_json_text(pin, "digest"))) {
            continue;
        }
        *size += json_dumpb(definition, NULL, 0, JSON_COMPACT);
        if (!cc_list_add(tools, cc_tool_present(server.name, definition), err)) {
            return false;
        }
    }
    return true;
}

bool cc_tools_list(cc_sandbox *sandbox, const char *cursor, json_t **result, cc_error *err) {
    cc_database *database = cc_sandbox_broker(sandbox)->state.database;
    cc_subject subject = cc_sandbox_subject(sandbox);
    CC_AUTO(cc_rights) *rights = NULL;
    CC_AUTO(json_t) *servers = NULL;
    CC_AUTO(json_t) *tools = json_array();
    if (!cc_rights_load(database, &subject, &rights, err) ||
        !cc_tool_servers_list(database, subject.tenant, cursor, &servers, err)) {
        return false;
    }
    size_t next = 0;
    for (size_t size = 0; next < json_array_size(servers) && size < PAGE_BYTES; next++) {
        if (!add_server(sandbox, rights, json_array_get(servers, next), tools, &size, err)) {
            return false;
        }
    }
    return cc_json_pack(result, err, "{s:O, s:O*}", "tools", tools, "nextCursor",
                        json_object_get(json_array_get(servers, next), "name"));
}
