/* A normalised path or host stays as it is when normalised again, and presets can judge the path.
 */
#include <string.h>

#include "host/broker/policy/names.h"
#include "host/broker/policy/preset.h"
#include "tests/fuzz/fuzz.h"

static void check_host(const char *text) {
    cc_error err;
    char host[CC_HOST_SIZE];
    char again[CC_HOST_SIZE];
    if (cc_host_normalise(text, host, &err) &&
        (!cc_host_normalise(host, again, &err) || strcmp(host, again) != 0)) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    CC_AUTO_FREE char *text = strndup((const char *)data, size);
    CC_AUTO(cc_buffer) path = {0};
    CC_AUTO(cc_buffer) again = {0};
    check_host(text);
    if (!cc_path_normalise((cc_bytes){data, size}, &path, &err)) {
        return 0;
    }
    const char *normal = cc_buffer_text(&path);
    if (!cc_path_normalise(cc_buffer_bytes(&path), &again, &err) ||
        strcmp(normal, cc_buffer_text(&again)) != 0 || strstr(normal, "/../") != NULL ||
        !cc_path_may_be_under(normal, normal)) {
        abort();
    }
    CC_AUTO(json_t) *preset =
        json_pack("{s:s, s:[s]}", "name", "github", "repositories", "acme/app");
    bool check_body = false;
    if (cc_preset_check_request(preset, "POST", normal, &check_body, &err) &&
        strcasestr(normal, "/acme/app") == NULL) {
        abort();
    }
    return 0;
}
