/* A request to create a sandbox; and a list's query, as one field on each line. */
#include <string.h>

#include "host/broker/sandbox/query.h"
#include "tests/fuzz/fuzz.h"

/* What the pool is asked for must read as the same guest. */
static void try_create(cc_bytes text) {
    CC_AUTO(json_t) *body = NULL;
    CC_AUTO(json_t) *first = NULL;
    CC_AUTO(json_t) *second = NULL;
    cc_spec spec;
    cc_error err;
    if (cc_json_parse(text, "the request", &body, &err) && cc_spec_read(body, &spec, &err) &&
        !(cc_spec_strip(&spec, &first, &err) && cc_spec_read(first, &spec, &err) &&
          cc_spec_strip(&spec, &second, &err) && json_equal(first, second))) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_create((cc_bytes){data, size});
    CC_AUTO_FREE char *copy = strndup((const char *)data, size);
    char *rest = copy;
    cc_query_text text = {.after = ""};
    text.state = strsep(&rest, "\n");
    text.metadata = strsep(&rest, "\n");
    text.started_after = strsep(&rest, "\n");
    text.order = rest;
    CC_AUTO(cc_query) query = {0};
    cc_error err;
    (void)!cc_query_parse(&query, &text, &err);
    return 0;
}
