/* A message of a client's or a server's, and all that the gateway makes of it. */
#include <string.h>

#include "host/broker/tools/definition.h"
#include "host/broker/tools/result.h"
#include "host/broker/tools/transport.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "sk-SECRET"

static void take_result(const cc_mcp_message *response, cc_redactor *redactor) {
    CC_AUTO(json_t) *result = NULL;
    CC_AUTO(cc_buffer) text = {0};
    cc_error err;
    if (!cc_tool_result(response, &(cc_result_terms){"a/b", 200, true}, redactor, &result, &err) ||
        !cc_json_dump(result, JSON_COMPACT, &text, &err) ||
        strstr(cc_buffer_text(&text), SECRET) != NULL) {
        abort();
    }
}

static void take_tools(json_t *tools) {
    CC_AUTO(json_t) *offer = json_object();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *definition = json_array_get(tools, i);
        CC_AUTO(cc_schema) *schema = NULL;
        cc_error err;
        if (cc_tool_offer_add(offer, definition, &err) &&
            cc_tool_compile(definition, &schema, &err)) {
            CC_AUTO(json_t) *shown = cc_tool_present("a", definition);
            if (!cc_tool_name_parse(cc_json_text(shown, "name"), &(cc_tool_name){0})) {
                abort();
            }
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_bytes line = {data, size};
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(cc_mcp_message) message = {0};
    CC_AUTO(cc_redactor) redactor = {0};
    CC_AUTO(json_t) *progress = NULL;
    cc_error err;
    (void)cc_mcp_take_line(&(cc_bytes){data, size}, &line);
    if (!cc_buffer_append(&text, line, &err) || !cc_transport_parse(&text, &message, &err) ||
        !cc_redactor_hide_value(&redactor, SECRET, &err) ||
        !cc_tool_progress(message.params, &redactor, &progress, &err)) {
        return 0;
    }
    json_decref(cc_transport_hear(&(cc_transport){0}, &message));
    (void)cc_tool_name_parse(cc_json_text(message.params, "name"), &(cc_tool_name){0});
    if (message.kind == CC_MCP_RESPONSE) {
        take_result(&message, &redactor);
        take_tools(json_object_get(message.result, "tools"));
    }
    return 0;
}
