/* A tool server's registration. */
#include "host/broker/tools/server.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO(json_t) *settings = NULL;
    CC_AUTO(cc_tool_server) server = {0};
    cc_error err;
    if (cc_json_parse((cc_bytes){data, size}, "the input", &settings, &err) &&
        cc_tool_server_new(&(cc_caller){.role = CC_ROLE_OPERATOR}, "t", "s", settings, "i", &server,
                           &err) &&
        server.url != NULL && server.target[0] != '/') {
        abort();
    }
    return 0;
}
