/* A workload's request to a host with a secret in each kind of place. The values must end up in
 * those places alone. The store is replaced by the three functions below. */
#include <string.h>

#include "host/broker/egress/injection.h"
#include "tests/fuzz/fuzz.h"

#define VALUE "\xf0\x9f\x94\x91" /* Its percent-encoded form goes in the query. */

const cc_binding *cc_grants_bound(const cc_grants *grants, const char *host, uint16_t port,
                                  size_t index) {
    static const cc_binding bindings[] = {
        {"1", "a", "mark-default", "", "", .place = CC_PLACE_DEFAULT},
        {"2", "b", "mark-header", "X-Own", "Key ", .place = CC_PLACE_HEADER},
        {"3", "c", "mark-basic", "robot", "", .place = CC_PLACE_BASIC},
        {"4", "d", "mark-query", "appid", "", .place = CC_PLACE_QUERY},
        {"5", "e", "mark-signed", "", "", .place = CC_PLACE_SIGV4}};
    (void)grants, (void)host, (void)port;
    return index < CC_COUNT(bindings) ? &bindings[index] : NULL;
}

bool cc_grants_use(cc_grants *grants, const cc_binding *binding, const cc_use *use,
                   const char **value, cc_error *err) {
    (void)grants, (void)binding, (void)use, (void)err;
    *value = VALUE;
    return true;
}

bool cc_grants_sign(cc_grants *grants, const cc_binding *binding, const cc_use *use,
                    const cc_sigv4_request *request, json_t **headers, cc_error *err) {
    (void)grants, (void)binding, (void)use, (void)request;
    return cc_json_pack(headers, err, "{s:s}", "authorization", "signed");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    cc_bytes in = {data, size};
    bool whole = false;
    CC_AUTO(cc_http_head) head = {0};
    CC_AUTO(cc_redactor) redactor = {0};
    CC_AUTO(cc_injection) injection = {.request = &head, .use = {.host = "a.test"}};
    if (size == 0 || memmem(data, size, VALUE, strlen(VALUE)) != NULL ||
        !cc_http_head_take(&in, CC_HTTP_REQUEST, &head, &whole, &err) || !whole) {
        return 0;
    }
    const char *query = strchr(head.target, '?');
    if (!cc_injection_plan(&injection, "/", query == NULL ? NULL : query + 1, true, &err) ||
        !cc_injection_apply(&injection, in, &redactor, &err)) {
        return 0;
    }
    for (size_t i = 0; i < head.count; i++) {
        const char *name = head.fields[i].name;
        if (strstr(head.fields[i].value, VALUE) != NULL && strcasecmp(name, "Authorization") != 0 &&
            strcasecmp(name, "x-api-key") != 0 && strcmp(name, "X-Own") != 0) {
            abort();
        }
    }
    return 0;
}
